from labkit.runs import View


class At(View):
    """Sets the controls once so many steps are done."""

    def __init__(self, steps, **wishes):
        self.steps, self.wishes = steps, wishes

    def open(self, run, controls):
        self.controls = controls

    def update(self, run, events):
        if len(run.history) == self.steps:
            vars(self.controls).update(self.wishes)
