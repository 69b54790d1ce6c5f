// The selection's callers and callees, one row for each place where the call is made.
/* global Rows, colouredCode, costCell, element, grouped */
/* exported sitesView */
function sitesView(model, explorer) {
  const side = (label, party, onChoice) => {
    const cells = (call) => {
      const name = element('span', 'name', model.functions.name[call[party]]);
      const mark = model.isRecursive(call) ? [element('span', 'recursive', ' ↻')] : [];
      const place = element('span', 'where', model.placeOf(call.file, call.line));
      const code = colouredCode(model.files[call.file].source?.[call.line - 1] ?? []);
      return [
        element('span', 'cell party', name, ...mark),
        costCell(call.cost, model.total, model.event.areCallsEstimated),
        element('span', 'cell count', call.count ? grouped(call.count) : model.timesOf(call)),
        element('span', 'cell what', place, ' ', element('span', 'name', ...code)),
      ];
    };
    // Choosing a row replaces the list, so the arrows only move within it.
    const rows = new Rows({ label, cells, onChoice: (call, isStep) => isStep || onChoice(call) });
    const heads = { party: label, cost: 'Inclusive', count: 'Calls', what: 'Call site' };
    rows.setHeads(
      Object.entries(heads).map(([kind, text]) => element('span', `cell ${kind}`, text)),
    );
    return rows;
  };
  const callers = side('Callers', 'caller', ({ caller, file, line }) =>
    explorer.go({ function: caller, file, line }),
  );
  const callees = side('Callees', 'callee', ({ callee }) => explorer.selectFunction(callee));

  function show(state) {
    callers.setItems(model.callsTo(state.function), 'Nothing in the profile calls it.');
    callees.setItems(model.callsFrom(state.function), 'It calls nothing.');
    for (const rows of [callers, callees]) {
      rows.node.scrollTop = 0;
      rows.mark(-1);
    }
    return '↻ marks a recursive call. Its cost overlaps that of the calls that led to it.';
  }
  const node = element('div', 'sites', callers.node, callees.node);
  return { title: 'Callers and callees', node, show };
}
