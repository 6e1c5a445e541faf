"""Running a function in other processes: for ranks, a sweep's trials and an audit's references."""
