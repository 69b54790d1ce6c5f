// Every function, line or file with its cost, to be sorted and searched.
/* global Rows, changeCell, costCell, counted, element, grouped */
/* exported fileList, functionList, lineList */
const { compare: compareNames } = new Intl.Collator('en', { numeric: true });

/** The columns of a list whose items have `cost` and `before`. */
function costColumns(model, title, about) {
  const cell = ({ cost }) => costCell(cost, model.total);
  const columns = [{ title, about, kind: 'cost', value: ({ cost }) => Math.abs(cost), cell }];
  if (model.isCompared) {
    columns.push({
      title: 'Change',
      about: `${title}, less that of the earlier run. The largest changes come first`,
      kind: 'change',
      value: ({ cost, before }) => Math.abs(cost - before),
      cell: ({ cost, before }) => changeCell(cost, before),
    });
  }
  return columns;
}

/** By `value`, or by name if there is none. Each key is worked out once. */
function sorted(items, value, descends) {
  const keys = items.map(value ?? ((item) => item.name));
  const ties = items.map((item) => item.inclusive ?? item.cost);
  const byValue = (a, b) => keys[a] - keys[b] || ties[a] - ties[b];
  const ascending = value ? byValue : (a, b) => compareNames(keys[a], keys[b]);
  const indexes = items.map((_, index) => index);
  indexes.sort(descends ? (a, b) => ascending(b, a) : ascending);
  return indexes.map((index) => items[index]);
}

/** An item has a `name`, a `place`, and perhaps `more` words to be found by. */
function costList(model, { title, noun, items, columns, isSelected, onChoice, note = '' }) {
  let [event, all, shownColumns, search, order] = [null, [], [], null, null];
  const rows = new Rows({
    label: title,
    onChoice,
    cells: (item, row) => {
      row.classList.toggle('library', !item.isOwn);
      return shownColumns.map((column) => column.cell(item));
    },
  });
  const subject = {
    title: noun[0].toUpperCase() + noun.slice(1),
    kind: 'what',
    cell: ({ name, place, more = '' }) => {
      const parts = [element('span', 'name', name), ' ', element('span', 'where', place)];
      return Object.assign(element('span', 'cell what', ...parts), { title: more || name });
    },
  };
  const heads = () =>
    shownColumns.map(({ title, about = '', kind }, index) => {
      const button = Object.assign(element('button', '', title), { title: about });
      const head = element('span', `cell ${kind}`, button);
      if (order.title === title) head.ariaSort = order.descends ? 'descending' : 'ascending';
      button.addEventListener('click', () => {
        order = { title, descends: order.title === title ? !order.descends : kind !== 'what' };
        arrange();
        rows.mark(-1);
        rows.node.querySelectorAll('.head button')[index].focus();
      });
      return head;
    });

  function arrange() {
    const words = search.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = ({ name, place, more = '' }) => {
      const text = `${name} ${place} ${more}`.toLowerCase();
      return words.every((word) => text.includes(word));
    };
    const { value } = shownColumns.find((column) => column.title === order.title);
    const found = sorted(words.length ? all.filter(matches) : all, value, order.descends);
    rows.setHeads(heads());
    rows.setItems(found, `No ${noun} matches.`);
    rows.node.scrollTop = 0;
  }

  function show(state, searched, isNewSelection) {
    const isNewEvent = event !== model.event;
    if (isNewEvent) {
      [event, all, shownColumns] = [model.event, items(), [subject, ...columns()]];
      if (!shownColumns.some((column) => column.title === order?.title)) {
        order = { title: shownColumns[model.isCompared ? 2 : 1].title, descends: true };
      }
    }
    if (isNewEvent || searched !== search) {
      search = searched;
      arrange();
    }
    const index = rows.items.findIndex((item) => isSelected(item, state));
    // An item that cannot be selected, such as a line that is gone, keeps the keyboard's place.
    const isKept = index < 0 && rows.node.contains(document.activeElement);
    // A list opens at its top, which is what it is opened for, and then follows the selection.
    rows.mark(isKept ? rows.current : index, isNewSelection);
    const part = rows.items.length < all.length ? `${grouped(rows.items.length)} of ` : '';
    return `${part}${counted(all.length, noun)}. ${note}`;
  }
  return { title, node: rows.node, show };
}

function functionList(model, explorer) {
  const { functions } = model;
  const items = () => {
    const [own, inclusive] = [model.costs('own'), model.costs('inclusive')];
    const before = model.costsBefore('own');
    const all = functions.name.map((name, id) => ({
      id,
      name: functions.cycle[id] ? `${name} ↻` : name,
      place: model.homeOf(id),
      more: `${functions.symbol[id]} ${functions.object[id]}`,
      isOwn: model.isOwn(id),
      cost: own[id],
      inclusive: inclusive?.[id],
      before: before?.[id],
    }));
    // The first stands for start-up, which a static program does not have.
    return all.filter(({ id, cost }) => id > 0 || cost);
  };
  const ofCalls = [
    {
      title: 'Inclusive',
      about: 'With all that it calls',
      kind: 'cost',
      value: ({ inclusive }) => inclusive,
      cell: ({ inclusive, cost }) =>
        costCell(inclusive, model.total, model.event.areCallsEstimated && inclusive > cost),
    },
    {
      title: 'Calls',
      about: 'Times that it was called',
      kind: 'count',
      value: ({ id }) => functions.calls[id],
      cell: ({ id }) => {
        const none = model.inlined.has(id) ? 'inlined' : '';
        return element('span', 'cell count', grouped(functions.calls[id] || none));
      },
    },
  ];
  return costList(model, {
    title: 'Functions',
    noun: 'function',
    items,
    columns: () => [
      ...costColumns(model, 'Self', 'In its own code'),
      ...(model.data.calls ? ofCalls : []),
    ],
    isSelected: ({ id }, state) => id === state.function,
    onChoice: ({ id }, isStep) => explorer.selectFunction(id, isStep),
    note: functions.cycle.some(Boolean) ? '↻ marks those that call one another in a cycle.' : '',
  });
}

function lineList(model, explorer) {
  return costList(model, {
    title: 'Lines',
    noun: 'line',
    items: () => model.places(),
    columns: () => costColumns(model, 'Cost', 'Calls of your own functions are left out'),
    isSelected: ({ file, line, function: id }, state) =>
      line ? file === state.file && line === state.line : id === state.function && !state.line,
    onChoice: ({ file, line, function: id }, isStep) =>
      line ? explorer.selectLine({ file, line }, isStep) : explorer.selectFunction(id, isStep),
    note: model.data.areLibrariesCharged
      ? 'The program’s include their calls of libraries. A library’s have what is left.'
      : '',
  });
}

function fileList(model, explorer) {
  const item = ({ name, path }, id) => ({
    id,
    name: name ? model.placeOf(id, 0) : 'no debug information',
    place: '',
    more: name,
    isOwn: Boolean(path) || !model.hasOwnFiles,
    cost: model.costs('files')[id],
    before: model.costsBefore('files')?.[id],
  });
  return costList(model, {
    title: 'Files',
    noun: 'file',
    items: () => model.files.map(item).filter(({ cost, before }) => cost || before),
    columns: () => costColumns(model, 'Self', 'In its own code'),
    isSelected: ({ id }, state) => id === state.file,
    onChoice: ({ id }, isStep) =>
      explorer.selectLine({ file: id, line: model.hottestLineIn(id) }, isStep),
  });
}
