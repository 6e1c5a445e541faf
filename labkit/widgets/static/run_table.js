// The run browser's table, without any page: which rows and columns it has, and in what order.

const COMPARISONS = {
  "=": (a, b) => a === b,
  "<": (a, b) => a < b,
  ">": (a, b) => a > b,
  "<=": (a, b) => a <= b,
  ">=": (a, b) => a >= b,
};
const isRate = (name) => /^(max|last) lr(_\d+)?$/.test(name);

// Each word must be in the run's text, or be a true comparison such as `acc>0.9` or `optimizer=Adam`.
function filterOf(text) {
  const words = text.toLowerCase().replace(/\s*([<>]=?|=)\s*/g, "$1").split(/\s+/).filter(Boolean);
  return (run) => {
    const pairs = Object.entries({ ...run.settings, ...run.results, name: run.name, status: run.status });
    const all = [run.id, run.note, ...pairs.map(([, value]) => (typeof value === "string" ? value : ""))];
    return words.every((word) => {
      if (all.some((each) => each.toLowerCase().includes(word))) return true;
      const [, name, sign, wanted] = word.match(/^([^<>=]+)([<>]=?|=)(.+)$/) ?? [];
      return pairs.some(([key, value]) => {
        if (key.toLowerCase().replace(/^(last|final) /, "") !== name) return false;
        if (typeof value === "number") return COMPARISONS[sign](value, Number(wanted.replaceAll(",", "")));
        return sign === "=" && String(value).toLowerCase() === wanted;
      });
    });
  };
}

// The figures come first, each with its best value beside its last, and then the settings.
function columnsOf(runs, onlyDiffering) {
  const namesIn = (part) => [...new Set(runs.flatMap((run) => Object.keys(run[part])))];
  const column = (part) => (name) => ({ id: `${part}:${name}`, name, part, of: (run) => run[part][name] });
  const differs = ({ of }) => !onlyDiffering || runs.some((run) => (of(run) ?? null) !== (of(runs[0]) ?? null));
  const results = namesIn("results").map(column("results"));
  const isLate = ({ name }) => isRate(name) || ["epochs", "seconds"].includes(name);
  const started = { id: "started", name: "started", of: (run) => run.started || null, format: formatDate };
  return [
    ...results.filter((each) => !isLate(each)),
    ...namesIn("settings").map(column("settings")).filter(differs),
    ...results.filter((each) => isLate(each) && (!isRate(each.name) || differs(each))),
    ...(runs.some((run) => run.started) ? [started] : []),
  ];
}

function formatDate(seconds) {
  return seconds ? new Date(1000 * seconds).toLocaleString(undefined, { dateStyle: "short", timeStyle: "short" }) : "";
}

// Runs that lack the value, or whose value is NaN, come last in either direction.
function sortedBy(runs, of, sign) {
  const kind = (value) => (value == null || value === "nan" ? 2 : typeof value === "number" ? 0 : 1);
  const order = (a, b) => (kind(a) ? String(a).localeCompare(b, undefined, { numeric: true }) : a - b);
  return runs.toSorted((a, b) => kind(of(a)) - kind(of(b)) || sign * order(of(a), of(b)));
}

// Return each run with its depth: the newest family first, and each run above its children.
function asTree(runs) {
  const [byId, children] = [new Map(runs.map((run) => [run.id, run])), new Map()];
  const roots = [];
  for (const run of runs) {
    if (!byId.has(run.parent)) roots.push(run);
    else children.set(run.parent, [run, ...(children.get(run.parent) ?? [])]);
  }
  const [waiting, placed] = [roots.map((run) => [run, 0]), []];
  while (waiting.length) {
    const [run, depth] = waiting.pop();
    placed.push([run, depth]);
    for (const child of children.get(run.id) ?? []) {
      const isBranch = child.steps_before < run.results.steps;
      waiting.push([child, isBranch ? depth + 1 : Math.max(depth, 1)]);
    }
  }
  return placed;
}

function familyOf(runs, id) {
  const placed = asTree(runs);
  const at = placed.findIndex(([run]) => run.id === id);
  const first = placed.findLastIndex(([, depth], i) => i <= at && !depth);
  const next = placed.findIndex(([, depth], i) => i > at && !depth);
  return placed.slice(first, next < 0 ? undefined : next).map(([run]) => run);
}
