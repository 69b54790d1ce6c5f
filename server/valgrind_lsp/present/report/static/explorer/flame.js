// The top-down tree as a flame graph, and as a differential one beside an earlier run.
/* global changeInWords, element, grouped, nodeFor, percent, selectNode, treeOf, trendOf */
/* exported flameView */
const BAR_HEIGHT = 20;
const [THINNEST_BAR, THINNEST_LABEL] = [0.002, 0.025]; // Of the graph's width.

function flameView(model, explorer, kind, title) {
  const isDifferential = kind === 'changes';
  const canvas = element('div', 'bars');
  const node = Object.assign(element('div', 'flame', canvas), { role: 'group', ariaLabel: title });
  // With both runs' costs, what is gone and what is new both have a bar.
  const weightOf = ({ cost, before }) => cost + before;
  let [bars, zoomed, chosen] = [new Map()];

  function barOf(each, left, width) {
    const { name, cost, before, id, loop } = each;
    const about = each.isEstimate ? '≈' : '';
    const figure = isDifferential ? changeInWords(cost, before) : percent(cost, model.total);
    const bar = Object.assign(element('button', 'bar'), { ariaLabel: `${name} ${figure}` });
    if (width >= THINNEST_LABEL) bar.append(name, ' ', element('small', '', about + figure));
    const amounts = `${isDifferential ? `${grouped(before)} → ` : ''}${about}${grouped(cost)}`;
    bar.title = `${name}\n${amounts} ${model.event.name}, ${figure}\n${loop?.trips ?? ''}`.trim();
    if (isDifferential) {
      const strength = Math.sqrt(Math.abs(cost - before) / Math.max(cost, before, 1));
      bar.classList.add(`got-${trendOf(cost, before)}`);
      bar.style.setProperty('--strength', `${100 * strength}%`);
    } else if (each.isLoop) bar.classList.add(loop.isHot ? 'hot-loop' : 'loop');
    else if (each.parent)
      bar.classList.add(model.isOwn(id) || !model.hasOwnFiles ? 'own' : 'foreign');
    const top = `${each.depth * BAR_HEIGHT}px`;
    Object.assign(bar.style, { top, left: `${100 * left}%`, width: `${100 * width}%` });
    bar.addEventListener('click', () => choose(each, false));
    bar.addEventListener('dblclick', () => zoomTo(each));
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

  const zoomTo = (each) => explorer.go({ zoom: each.parent ? each.index : -1 });

  function choose(each, isStep) {
    chosen = each;
    if (each.parent) selectNode(explorer, each, isStep);
    else zoomTo(each);
  }

  node.addEventListener('keydown', (event) => {
    const from = [...bars.keys()].find((each) => bars.get(each) === event.target);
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
    const wanted = nodes[state.zoom] ?? nodes.at(-1);
    if (wanted !== zoomed) {
      zoomed = wanted;
      draw();
    }
    if (!bars.has(chosen) || chosen.id !== state.function)
      chosen = nodeFor([...bars.keys()], state);
    for (const [each, bar] of bars) {
      const isLit = each === chosen || (each.id === state.function && !each.isLoop);
      bar.ariaCurrent = isLit;
      bar.tabIndex = each === (chosen ?? zoomed) ? 0 : -1;
    }
    const top = (chosen?.depth ?? 0) * BAR_HEIGHT;
    const isInSight =
      top >= node.scrollTop && top + BAR_HEIGHT <= node.scrollTop + node.clientHeight;
    if (chosen && !isInSight) node.scrollTop = top - node.clientHeight / 2;
    if (hadFocus) bars.get(chosen ?? zoomed)?.focus({ preventScroll: true });
    if (!bars.size) return `There are no ${model.event.name} to draw.`;
    let key = model.hasOwnFiles
      ? 'Yellow is your code, green a loop, red a hot loop, blue a library.'
      : '';
    if (isDifferential) key = 'Blue got cheaper and red dearer. Widths are both runs together.';
    return `${key} Double-click a bar to zoom; the top bar zooms out.`;
  }
  return { title, node, show };
}
