// The explorer: one selection, which every view shows and any of them can change.
/* global Model, browserTrail, changeInWords, dataOf, editor, editorTrail, fileList, flameView */
/* global functionList, graphView, grouped, lineList, signed, sitesView, sourcePane, tabs */
/* global treeView, trendOf */

/** A pane that shows one of several views. A view's `show` gives its caption. */
function tabbedPane(pane, views, onChoice) {
  const markTab = tabs(pane.querySelector('.tabs'), views, onChoice);
  const [body, caption] = [pane.querySelector('.pane-body'), pane.querySelector('.caption')];
  return (key, ...details) => {
    markTab(key);
    if (body.firstChild !== views[key].node) body.replaceChildren(views[key].node);
    caption.title = caption.textContent = views[key].show(...details);
  };
}

function callViews(model, explorer) {
  const tree = (...words) => treeView(model, explorer, ...words);
  const views = {
    flame: flameView(model, explorer, 'down', 'Flame graph'),
    sites: sitesView(model, explorer),
    graph: graphView(model, explorer),
    down: tree('down', 'Top-down', 'Under each row is what it calls.'),
    up: tree('up', 'Bottom-up', 'Under each function are the callers that its cost comes through.'),
  };
  if (!model.data.trees.some((trees) => trees.changes)) return views;
  return { changes: flameView(model, explorer, 'changes', 'Before and after'), ...views };
}

class Explorer {
  constructor(section) {
    const find = (selector) => section.querySelector(selector);
    const model = new Model(dataOf(section));
    [this.model, this.find] = [model, find];
    this.lists = {
      functions: functionList(model, this),
      lines: lineList(model, this),
      files: fileList(model, this),
    };
    this.views = model.data.calls ? callViews(model, this) : {};
    this.showList = tabbedPane(find('.costs-pane'), this.lists, (list) => this.go({ list }));
    this.showView = tabbedPane(find('.calls-pane'), this.views, (view) =>
      this.go({ view, zoom: -1 }),
    );
    this.showSource = sourcePane(find('.source-pane'), model, this);
    find('.calls-pane').hidden = !model.data.calls;

    const [events, enlarge] = [find('.event'), find('.enlarge')];
    events.append(...model.data.events.map(({ name }) => new Option(name)));
    events.addEventListener('change', () => this.go({ event: events.selectedIndex, zoom: -1 }));
    find('[type=search]').addEventListener('input', () => this.show());
    enlarge.addEventListener('click', () => {
      enlarge.ariaPressed = find('.explorer').classList.toggle('enlarged');
      this.show();
    });

    const follow = (query) => {
      this.state = this.stateOf(new URLSearchParams(query));
      this.show();
    };
    this.trail = (editor ? editorTrail : browserTrail)(section, follow);
    follow(this.trail.start);
  }

  /** A run of steps, such as those of an arrow key, takes one place in the history. */
  go(changes, isStep = false) {
    const before = this.query();
    this.state = { ...this.state, ...changes };
    if (this.query() !== before) {
      if (isStep && this.wasStep) this.trail.replace(this.query());
      else this.trail.add(this.query());
      this.wasStep = isStep;
    }
    this.show();
  }

  selectFunction(id, isStep, changes = {}) {
    this.go({ function: id, ...this.model.hotSpotOf(id), ...changes }, isStep);
  }

  selectLine({ file, line }, isStep) {
    const current = this.state.function;
    this.go(
      { file, line, function: this.model.functionAt(file, line, current) ?? current },
      isStep,
    );
  }

  /** By names, so that it also fits the page of a later run. */
  query() {
    const [{ model }, { event, function: id, file, line, list, view, zoom }] = [this, this.state];
    const query = new URLSearchParams({
      event: model.data.events[event].code,
      function: model.functions.symbol[id],
      file: model.files[file].name,
      line,
      list,
    });
    const namesake = this.namesakes(model.functions.symbol[id]).indexOf(id);
    if (namesake) query.set('namesake', namesake);
    if (view) query.set('view', view);
    if (zoom >= 0) query.set('zoom', zoom);
    return query.toString();
  }

  namesakes(symbol) {
    // A query holds only well-formed text, and a name may not be.
    const wanted = symbol?.toWellFormed();
    return this.model.functions.symbol.flatMap((each, id) =>
      each.toWellFormed() === wanted ? id : [],
    );
  }

  /** Whatever the query lacks, or this profile does, is as the page starts. */
  stateOf(query) {
    const { model } = this;
    const codes = model.data.events.map(({ code }) => code);
    const event = codes.indexOf(
      codes.find((code) => code === query.get('event')) ?? model.data.start,
    );
    model.chooseEvent(event);
    const named = this.namesakes(query.get('function'))[query.get('namesake') ?? 0];
    const id = Number.isInteger(named) ? named : model.start();
    const file = model.files.findIndex(({ name }) => name.toWellFormed() === query.get('file'));
    const keyIn = (views, key) => (Object.hasOwn(views, key) ? key : Object.keys(views)[0]);
    return {
      event,
      function: id,
      ...(file < 0 ? model.hotSpotOf(id) : { file, line: Number(query.get('line')) || 0 }),
      list: keyIn(this.lists, query.get('list')),
      view: keyIn(this.views, query.get('view')),
      zoom: Number(query.get('zoom') ?? -1),
    };
  }

  show() {
    const { model, state, find } = this;
    model.chooseEvent(state.event);
    const { total, before, meaning } = model.event;
    find('.total').textContent = model.data.isDifference ? signed(total) : grouped(total);
    Object.assign(find('.event'), { selectedIndex: state.event, title: meaning });
    const verdict = Object.assign(find('.verdict'), { hidden: before === null });
    if (before !== null) {
      const earlier = `${grouped(before)} in ${model.data.earlierName}`;
      verdict.className = `verdict ${trendOf(total, before)}`;
      verdict.textContent = `${changeInWords(total, before)} from ${earlier}`;
    }
    const selection = [state.function, state.file, state.line].join();
    const isNewSelection = this.selection !== undefined && selection !== this.selection;
    this.selection = selection;
    this.showList(state.list, state, find('[type=search]').value, isNewSelection);
    this.showSource(state);
    if (state.view) this.showView(state.view, state);
  }
}

for (const section of document.querySelectorAll('section.profile')) new Explorer(section);
