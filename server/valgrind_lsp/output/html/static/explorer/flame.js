// The top-down tree as a flame graph, and as a differential one beside an earlier run.
/* global changeInWords, element, grouped, nodeFor, percent, selectNode, treeOf, trendOf */
/* exported flameView */
const BAR_HEIGHT = 20;
const [THINNEST_BAR, THINNEST_LABEL, WIDE] = [0.002, 0.025, 0.3]; // Of the graph's width.

function flameView(model, explorer, kind, title) {
  const isDifferential = kind === 'changes';
  const canvas = element('div', 'bars');
  const node = Object.assign(element('div', 'flame', canvas), { role: 'group', ariaLabel: title });
  // With both runs' costs, what is gone and what is new both have a bar.
  const weightOf = ({ cost, before }) => cost + before;
  let [bars, zoomed, chosen] = [new Map()];

  function figureOf({ cost, before, isEstimate }) {
    const figure = isDifferential ? changeInWords(cost, before) : percent(cost, model.total);
    return isEstimate ? `≈${figure}` : figure;
  }

  function barOf(each, left, width) {
    const { name, cost, before, id, loop } = each;
    const bar = element('button', 'bar');
    // A narrow bar would show only the namespace.
    const label = width < WIDE ? name.replace(/^(\w+::)+/, '') : name;
    if (width >= THINNEST_LABEL) bar.append(label, ' ', element('small', '', figureOf(each)));
    if (isDifferential) {
      const strength = Math.sqrt(Math.abs(cost - before) / Math.max(cost, before, 1));
      bar.classList.add(`got-${trendOf(cost, before)}`);
      bar.style.setProperty('--strength', `${100 * strength}%`);
    } else if (each.isLoop) bar.classList.add(loop.isHot ? 'hot-loop' : 'loop');
    else if (each.parent) bar.classList.add(model.isOwn(id) ? 'own' : 'foreign');
    bar.style.cssText += `top:${each.depth * BAR_HEIGHT}px;left:${100 * left}%;width:${100 * width}%`;
    return bar;
  }

  function draw() {
    bars = new Map();
    const add = (each, left) => {
      const width = weightOf(each) / weightOf(zoomed);
      if (!(width >= THINNEST_BAR)) return;
      bars.set(each, barOf(each, left, width));
      for (const child of each.children) {
        add(child, left);
        left += weightOf(child) / weightOf(zoomed);
      }
    };
    for (let each = zoomed.parent; each; each = each.parent) bars.set(each, barOf(each, 0, 1));
    add(zoomed, 0);
    const deepest = [...bars.keys()].reduce((most, { depth }) => Math.max(most, depth), 0);
    canvas.style.height = `${(deepest + 1) * BAR_HEIGHT}px`;
    canvas.replaceChildren(...bars.values());
  }

  const zoomTo = (each) => explorer.go({ zoom: each.index });

  function choose(each, isStep) {
    chosen = each;
    if (each.parent) selectNode(explorer, each, isStep);
    else zoomTo(each);
  }

  /** A bar gets its full description only when it is pointed at or has the focus. */
  function describe(each) {
    const amounts = `${isDifferential ? `${grouped(each.before)} → ` : ''}${grouped(each.cost)}`;
    const figures = `${amounts} ${model.event.name}, ${figureOf(each)}`;
    bars.get(each).title = [each.name, figures, each.trips ?? ''].join('\n').trim();
  }

  const nodeAt = (target) => [...bars].find(([, bar]) => bar.contains(target))?.[0];
  const onBar = (type, act) =>
    node.addEventListener(type, ({ target }) => nodeAt(target) && act(nodeAt(target)));
  onBar('click', (each) => choose(each, false));
  onBar('dblclick', zoomTo);
  onBar('mouseover', describe);
  onBar('focusin', describe);
  node.addEventListener('keydown', (event) => {
    const from = nodeAt(event.target);
    if (!from || event.altKey) return;
    const siblings = from.parent?.children ?? [];
    const moves = {
      ArrowUp: from.parent?.parent && from.parent,
      ArrowDown: from.children[0],
      ArrowLeft: siblings[siblings.indexOf(from) - 1],
      ArrowRight: siblings[siblings.indexOf(from) + 1],
    };
    if (event.key === 'Enter') zoomTo(from);
    else if (event.key === 'Escape') explorer.go({ zoom: -1 });
    else if (!(event.key in moves)) return;
    else if (bars.has(moves[event.key])) choose(moves[event.key], true);
    event.preventDefault();
  });

  function show(state) {
    const [nodes, hadFocus] = [treeOf(model, kind), node.contains(document.activeElement)];
    // Start-up would crowd out a short run, so the graph opens at `main` if that is all the rest.
    const tops = nodes.at(-1).children.filter(({ id }) => id >= 0);
    const wanted = nodes[state.zoom] ?? (tops.length === 1 ? tops[0] : nodes.at(-1));
    if (wanted !== zoomed) {
      zoomed = wanted;
      draw();
    }
    if (!bars.has(chosen) || (chosen.id !== state.function && chosen.selection !== state))
      chosen = nodeFor([...bars.keys()], state);
    for (const [each, bar] of bars) {
      const isLit = each === chosen || (each.id === state.function && !each.isLoop);
      const tabIndex = each === (chosen ?? zoomed) ? 0 : -1;
      if (isLit || bar.ariaCurrent) bar.ariaCurrent = isLit || null;
      if (bar.tabIndex !== tabIndex) bar.tabIndex = tabIndex;
    }
    const top = (chosen?.depth ?? 0) * BAR_HEIGHT;
    const isInSight =
      top >= node.scrollTop && top + BAR_HEIGHT <= node.scrollTop + node.clientHeight;
    if (chosen && !isInSight) node.scrollTop = top - node.clientHeight / 2;
    if (hadFocus) bars.get(chosen ?? zoomed)?.focus({ preventScroll: true });
    if (isDifferential && !model.isCompared) return 'The earlier run did not count this event.';
    if (!bars.size) return `There are no ${model.event.name} to draw.`;
    let key = model.hasOwnFiles
      ? 'Yellow is your code, green a loop, red a hot loop, blue a library.'
      : 'Yellow is the program’s code, and blue a library.';
    if (isDifferential) key = 'Blue got cheaper and red dearer. Widths are both runs together.';
    return `${key} Double-click a bar to zoom; the top bar zooms out.`;
  }
  return { title, node, show };
}
