// The views that the reader has been through, each as the text of a query.
/* global editor */
/* exported browserTrail, editorTrail */
function browserTrail(section, onMove) {
  const prefix = `#${section.id}?`;
  const current = () =>
    location.hash.startsWith(prefix) ? location.hash.slice(prefix.length) : '';
  addEventListener('hashchange', () => onMove(current()));
  if (current()) section.scrollIntoView();
  return {
    start: current(),
    add: (query) => history.pushState(null, '', prefix + query),
    replace: (query) => history.replaceState(null, '', prefix + query),
  };
}

/** VS Code's panel has no address. It keeps the last view for the next run's page. */
function editorTrail(section, onMove) {
  const buttons = section.querySelectorAll('.trail button');
  const queries = [editor.getState()?.profile ?? ''];
  let position = 0;
  const update = () => {
    editor.setState({ ...editor.getState(), profile: queries[position] });
    for (const button of buttons) {
      button.disabled = !(position + Number(button.dataset.step) in queries);
    }
  };
  for (const button of buttons) {
    button.addEventListener('click', () => {
      position += Number(button.dataset.step);
      update();
      onMove(queries[position]);
    });
  }
  section.querySelector('.trail').hidden = false;
  update();
  const replace = (query) => {
    queries.splice(position, Infinity, query);
    update();
  };
  const add = (query) => {
    position += 1;
    replace(query);
  };
  return { start: queries[0], add, replace };
}
