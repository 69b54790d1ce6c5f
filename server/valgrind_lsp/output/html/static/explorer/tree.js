// The trees of tools/profile/page/trees.py, and their view as rows that open and close.
/* global Rows, costCell, counted, element, percent */
/* exported nodeFor, selectNode, treeOf, treeView */
const [ESTIMATE, REPEAT, CUT] = [1, 2, 4];
const REST = -3; // In place of a function: the rows that are too many or too small to keep.
const builtTrees = new WeakMap();

/** The nodes of one of the chosen event's trees. The last is the root, which stands for all. */
function treeOf(model, kind) {
  const rows = model.trees[kind] ?? [];
  if (builtTrees.has(rows)) return builtTrees.get(rows);
  const root = { index: rows.length, name: 'all', depth: 0, cost: 0, before: 0, children: [] };
  const nodes = [];
  for (const [above, id, loopIndex, cost, before, calls, marks, words] of rows) {
    const [parent, loop] = [nodes[above] ?? root, model.data.loops[loopIndex]];
    const loopName = loop ? `loop at ${model.placeOf(loop.file, loop.line)}` : 'loop that is gone';
    const node = {
      ...{ index: nodes.length, parent, id, loop, cost, before, calls },
      name: loopIndex < 0 ? words || model.functions.name[id] : loopName,
      trips: loop && (words || loop.trips),
      depth: parent.depth + 1,
      isLoop: loopIndex >= 0,
      isEstimate: Boolean(marks & ESTIMATE),
      isRepeat: Boolean(marks & REPEAT),
      isCut: Boolean(marks & CUT),
      children: [],
    };
    nodes.push(node);
    parent.children.push(node);
  }
  for (const { cost, before } of root.children) {
    root.cost += cost;
    root.before += before;
  }
  nodes.push(root);
  const order = (a, b) => (a.id < 0) - (b.id < 0) || b.cost + b.before - a.cost - a.before;
  for (const { children } of nodes) children.sort(order);
  builtTrees.set(rows, nodes);
  return nodes;
}

/** The node that shows the selection: `preferred` if it does, or else the costliest. */
function nodeFor(nodes, state, preferred) {
  const isKept = preferred?.id === state.function || preferred?.selection === state;
  if (isKept && nodes[preferred.index] === preferred) return preferred;
  const found = nodes.filter((node) => node.id === state.function && !node.isLoop);
  return found.sort((a, b) => b.cost - a.cost)[0];
}

/** The rest of a list opens where all its rows are: among the calls, or the functions. */
function selectNode(explorer, node, isStep) {
  const { id, loop, parent } = node;
  if (loop) explorer.go({ function: id, file: loop.file, line: loop.line }, isStep);
  else if (id >= 0) explorer.selectFunction(id, isStep);
  else if (id !== REST || isStep || node.children.length) {
    node.selection = explorer.state; // It stays the chosen row until anything else is chosen.
    explorer.show();
  } else {
    const owner = parent.id === REST ? parent.parent : parent;
    if (owner.id >= 0) explorer.selectFunction(owner.id, false, { view: 'sites' });
    else explorer.go({ list: 'functions' });
    explorer.find(owner.id >= 0 ? '.sites .rows:last-child' : '.costs-pane .rows').focus();
  }
}

function treeView(model, explorer, kind, title, about) {
  const opened = new WeakSet();
  let chosen;
  const selfOf = ({ cost, children }) => children.reduce((rest, each) => rest - each.cost, cost);
  const notesOf = (node, { id, isRepeat, calls, isEstimate, isLoop, trips, isCut } = node) => [
    kind === 'down' &&
      id >= 0 &&
      node.children.length &&
      selfOf(node) > 0 &&
      `self ${percent(selfOf(node), model.total)}`,
    kind === 'down' && !calls && !isLoop && model.inlined.has(id) && 'inlined',
    isRepeat && '↻ recursion, counted above',
    calls && `${isEstimate && kind === 'down' ? '≈' : ''}${counted(calls, 'call')}`,
    trips,
    isCut && !isLoop && 'see Callers and callees',
  ];
  const cells = (node, row) => {
    const twisty = element('span', node.children.length ? 'twisty' : 'twisty leaf');
    twisty.style.marginLeft = `${12 * (node.depth - 1)}px`;
    row.ariaLevel = node.depth;
    if (node.children.length) row.ariaExpanded = opened.has(node);
    row.classList.toggle('library', !model.isOwn(node.id));
    const name = element('span', node.isLoop ? 'name loop' : 'name', node.name);
    const hot = node.loop?.isHot ? [' ', element('span', 'badge hot', 'hot')] : [];
    const notes = element('span', 'where', notesOf(node).filter(Boolean).join(' · '));
    return [
      costCell(node.cost, model.total, node.isEstimate),
      element('span', 'cell branch', twisty, name, ...hot, ' ', notes),
    ];
  };
  const setOpen = (node, isOpen) => {
    if (isOpen) opened.add(node);
    else opened.delete(node);
    list();
  };
  const onChoice = (node, isStep, target) => {
    chosen = node;
    if (target?.matches('.twisty')) setOpen(node, !opened.has(node));
    else if (!isStep) opened.add(node);
    selectNode(explorer, node, isStep);
  };
  const rows = new Rows({ label: title, role: 'treegrid', cells, onChoice });
  const amount = kind === 'down' ? 'Inclusive' : 'Self';
  rows.setHeads([element('span', 'cell cost', amount), element('span', 'cell branch', title)]);
  rows.node.addEventListener('keydown', (event) => {
    if (!chosen || event.altKey || !['ArrowLeft', 'ArrowRight'].includes(event.key)) return;
    event.preventDefault();
    const isOpen = opened.has(chosen) && chosen.children.length > 0;
    if (event.key === 'ArrowRight' || isOpen) setOpen(chosen, event.key === 'ArrowRight');
    else if (chosen.depth > 1) rows.choose(rows.items.indexOf(chosen.parent), true);
  });

  function list() {
    const below = (node) => [node, ...(opened.has(node) ? node.children.flatMap(below) : [])];
    rows.setItems(treeOf(model, kind).at(-1).children.flatMap(below));
    rows.mark(rows.items.indexOf(chosen));
  }

  function show(state) {
    const nodes = treeOf(model, kind);
    const tops = nodes.at(-1).children;
    const previous = chosen;
    chosen = nodeFor(nodes, state, chosen);
    // Bottom-up, a function's own row says more than its rows as a caller.
    if (chosen !== previous && kind === 'up') chosen = nodeFor(tops, state) ?? chosen;
    for (let node = chosen; node && chosen !== previous; node = node.parent) opened.add(node);
    if (!chosen && kind === 'down' && tops.length) opened.add(tops[0]);
    list();
    const absence = chosen ? '' : 'The selection is not in this tree. ';
    return `${absence}${about} ≈ marks a cost that is shared among call paths by proportion.`;
  }
  return { title, node: rows.node, show };
}
