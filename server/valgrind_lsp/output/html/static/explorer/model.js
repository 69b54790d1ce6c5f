// The questions that the views ask of the data that tools/profile/page writes.
/* global counted */
/* exported Model */
/** The rows of a table, by the value in one of its columns. */
function rowsBy(column) {
  const found = new Map();
  column.forEach((value, row) => found.get(value)?.push(row) ?? found.set(value, [row]));
  return (value) => found.get(value) ?? [];
}

const costliest = (items) =>
  items.reduce((a, b) => (Math.abs(b.cost) > Math.abs(a.cost) ? b : a), items[0]);

/** There may be very many, so each is made once, and its words only when they are read. */
class Line {
  cost = 0;
  before = 0;
  heaviest = -1;
  most = 0;
  #model;

  /** Cost on no line is known by its function. */
  constructor(model, file, line, id = -1) {
    this.function = id;
    this.#model = model;
    this.file = file;
    this.line = line;
  }

  get isOwn() {
    const { files, hasOwnFiles } = this.#model;
    if (this.line < 0) return false;
    return hasOwnFiles ? Boolean(files[this.file].path) : this.#model.isOwn(this.#holder);
  }

  get name() {
    if (!this.line) return this.#model.functions.name[this.function];
    return this.#model.placeOf(this.file, Math.abs(this.line));
  }

  get place() {
    const model = this.#model;
    if (this.line < 0) return 'of the earlier run, since removed';
    if (!this.line) return this.function ? model.homeOf(this.function) : '';
    const name = model.functions.name[this.#holder];
    return model.codeAt(this.file, this.line) || (name ? `in ${name}` : '');
  }

  /** The function that has most of its cost. */
  get #holder() {
    return this.line ? this.#model.linesIn(this.file).get(this.line)?.heaviest : this.function;
  }
}

class Model {
  #event = 0;
  #programs;
  #linesByFile = new Map();
  #countedFiles = new Set(); // Those whose lines hold the chosen event's costs.

  constructor(data) {
    this.data = data;
    this.functions = data.functions;
    this.files = data.files;
    this.#programs = new Set(data.functions.programs);
    this.inlined = new Set(data.functions.inlined);
    this.hasOwnFiles = data.files.some((file) => file.path);
    this.lineRowsIn = rowsBy(data.lines.file);
    this.lineRowsOf = rowsBy(data.lines.function);
    this.earlierRowsIn = rowsBy(data.before?.lines.file ?? []);
    this.callRowsIn = rowsBy(data.calls?.file ?? []);
    this.callRowsFrom = rowsBy(data.calls?.caller ?? []);
    this.callRowsTo = rowsBy(data.calls?.callee ?? []);
  }

  /** Every other answer is about this event. */
  chooseEvent(index) {
    if (index !== this.#event) this.#countedFiles.clear();
    this.#event = index;
  }

  get event() {
    return this.data.events[this.#event];
  }

  /** What shares are of. A difference of two runs has none. */
  get total() {
    return this.data.isDifference ? null : this.event.total;
  }

  get isCompared() {
    return Boolean(this.data.before) && this.event.before !== null;
  }

  get trees() {
    return this.data.trees[this.#event];
  }

  /** `kind` is `own` or `inclusive` for the functions' costs, or `files`. */
  costs(kind) {
    return this.data.costs[kind]?.[this.#event];
  }

  costsBefore(kind) {
    return this.isCompared ? this.data.before.costs[kind]?.[this.#event] : undefined;
  }

  /** With no sources in the report, whatever is not the system's. */
  isOwn(id) {
    return this.#programs.has(id) || Boolean(this.files[this.functions.file[id]]?.path);
  }

  placeOf(file, line) {
    const { name, path } = this.files[file];
    return `${path ? name : name.slice(name.lastIndexOf('/') + 1)}${line ? `:${line}` : ''}`;
  }

  homeOf(id) {
    const home = this.placeOf(this.functions.file[id], 0) || this.functions.object[id];
    return this.functions.name[id].includes(home) ? '' : home;
  }

  codeAt(file, line) {
    const pieces = this.files[file].source?.[line - 1] ?? [];
    return pieces.reduce((text, piece) => text + piece.slice(1), '').trim();
  }

  /** A file's lines that ran, by number. One that only the earlier run had is below zero. */
  linesIn(file) {
    if (!this.#linesByFile.has(file)) this.#linesByFile.set(file, new Map());
    const found = this.#linesByFile.get(file);
    if (this.#countedFiles.has(file)) return found;
    this.#countedFiles.add(file);
    found.forEach((line) => (line.cost = line.before = line.most = 0));
    const { lines, before } = this.data;
    const entry = (line) =>
      found.get(line) ?? found.set(line, new Line(this, file, line)).get(line);
    const costs = lines.cost[this.#event];
    for (const row of this.lineRowsIn(file)) {
      const line = entry(lines.line[row]);
      line.cost += costs[row];
      if (Math.abs(costs[row]) < line.most) continue;
      line.most = Math.abs(costs[row]);
      line.heaviest = lines.function[row];
    }
    for (const row of this.isCompared ? this.earlierRowsIn(file) : []) {
      entry(before.lines.line[row]).before = before.lines.cost[this.#event][row];
    }
    return found;
  }

  /** Each unit of cost is in one of these: the user's line that caused it, or else its own. */
  places() {
    const { areLibrariesCharged, before, elsewhere } = this.data;
    const found = new Map();
    const add = ({ file, line, function: ids, cost }, side) =>
      cost[this.#event].forEach((amount, row) => {
        const key = `${file[row]} ${line[row]} ${ids[row]}`;
        if (!found.has(key)) found.set(key, new Line(this, file[row], line[row], ids[row]));
        found.get(key)[side] += amount;
      });
    add(elsewhere, 'cost');
    if (this.isCompared) add(before.elsewhere, 'before');
    const places = [];
    const keep = (place) => (place.cost || place.before) && places.push(place);
    found.forEach(keep);
    this.files.forEach(({ path }, file) => {
      const isListed = path || !areLibrariesCharged || before?.ownFiles.includes(file);
      if (isListed) this.linesIn(file).forEach(keep);
    });
    return places;
  }

  /** How a call reads, as in "3 calls". */
  timesOf({ callee, count }) {
    return !count && this.inlined.has(callee) ? 'inlined' : counted(count, 'call');
  }

  /** Inlining can make a line part of several functions. */
  functionsAt(file, line) {
    const { lines } = this.data;
    const rows = this.lineRowsIn(file).filter((row) => lines.line[row] === line);
    return rows.map((row) => ({ id: lines.function[row], cost: lines.cost[this.#event][row] }));
  }

  functionAt(file, line, preferred) {
    const functions = this.functionsAt(file, line);
    return functions.some(({ id }) => id === preferred) ? preferred : costliest(functions)?.id;
  }

  linesOf(id) {
    const { file, line, cost } = this.data.lines;
    const costs = cost[this.#event];
    return this.lineRowsOf(id).map((at) => ({ file: file[at], line: line[at], cost: costs[at] }));
  }

  /** Where to open a function: its costliest line, or that of its costliest call. */
  hotSpotOf(id) {
    const home = { file: this.functions.file[id], line: this.functions.line[id] };
    const calls = this.callsFrom(id).filter((call) => call.callee !== id);
    const spots = [...this.linesOf(id), ...calls].filter(({ cost, line }) => cost && line);
    const readable = spots.filter(({ file }) => this.files[file].source);
    const { file, line } = costliest(readable.length ? readable : spots) ?? home;
    return { file, line };
  }

  hottestLineIn(file) {
    return costliest([...this.linesIn(file).values()].filter(({ line }) => line > 0))?.line ?? 0;
  }

  /** Where the page opens: at the largest change in the user's code, or else its largest cost. */
  start() {
    const [now, before] = [this.costs('own'), this.costsBefore('own')];
    const all = now.map((cost, id) => ({ id, cost }));
    const own = all.filter(({ id, cost }) => cost && this.isOwn(id));
    const candidates = own.length ? own : all;
    const change = ({ id, cost }) => ({ id, cost: before ? Math.abs(cost - before[id]) : 0 });
    const changed = costliest(candidates.map(change));
    if (changed.cost) return changed.id;
    const isFirstEvent = this.event.code === this.data.start;
    return (isFirstEvent ? this.data.hottest : null) ?? costliest(candidates).id;
  }

  callsIn(file) {
    return this.#calls(this.callRowsIn(file));
  }

  callsFrom(id) {
    return this.#calls(this.callRowsFrom(id));
  }

  callsTo(id) {
    return this.#calls(this.callRowsTo(id));
  }

  /** Whether the call can lead back to its caller, so that its cost overlaps that of others. */
  isRecursive({ caller, callee }) {
    const { cycle } = this.functions;
    return caller === callee || (cycle[caller] > 0 && cycle[caller] === cycle[callee]);
  }

  #calls(rows) {
    const { calls } = this.data;
    const found = rows.map((row) => ({
      file: calls.file[row],
      line: calls.line[row],
      caller: calls.caller[row],
      callee: calls.callee[row],
      count: calls.count[row],
      // A function's calls of itself add nothing to its cost.
      cost: calls.caller[row] === calls.callee[row] ? 0 : calls.cost[this.#event][row],
    }));
    return found.sort((a, b) => b.cost - a.cost || b.count - a.count);
  }
}
