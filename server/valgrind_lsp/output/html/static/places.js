// A location opens its line: in the editor if the page is in one, else in the page's own source.
/* exported editor, placeLink, scrollWithin */
const editor = globalThis.acquireVsCodeApi?.();
const listings = [...document.querySelectorAll('table.source')];

/** Prefers the excerpt of the link's own finding, then the source of its own section. */
function sourceRow({ path, line }, near) {
  const tables = listings.filter((table) => table.dataset.path === path);
  for (const scope of [near.closest('.finding'), near.closest('section'), document]) {
    for (const table of tables.filter((each) => scope?.contains(each))) {
      const row = table.querySelector(`tr[data-line="${line}"]`);
      if (row) return row;
    }
  }
}

function placeLink(place, near) {
  const link = document.createElement('a');
  link.className = 'place';
  link.textContent = place.text;
  if (place.path && (editor || sourceRow(place, near))) {
    link.href = '#';
    Object.assign(link.dataset, { path: place.path, line: place.line });
  }
  return link;
}

function unfold(element) {
  const outer = (inner) => inner.parentElement.closest('details');
  const start = element.matches('summary') ? element.parentElement : element;
  for (let details = outer(start); details; details = outer(details)) details.open = true;
}

/** Unlike scrollIntoView, leaves the page itself where it is. */
function scrollWithin(element) {
  const box = element.closest('.scroll');
  const [inner, outer] = [element.getBoundingClientRect(), box.getBoundingClientRect()];
  const head = box.querySelector('thead')?.offsetHeight ?? 0;
  if (inner.top < outer.top + head || inner.bottom > outer.bottom) {
    box.scrollTop += inner.top - outer.top - outer.height / 2;
  }
}

{
  const open = (path, line) => editor.postMessage({ path, line: Number(line) });
  const show = (element, block) => {
    element.tabIndex = -1;
    element.scrollIntoView({ block });
    element.focus({ preventScroll: true });
  };

  document.addEventListener('click', ({ target }) => {
    const row = editor && target.closest('.source td.number')?.parentElement;
    if (row) open(row.closest('table').dataset.path, row.dataset.line);
  });

  // Captured, because VS Code follows any link whose click reaches its own listener.
  const follow = (event) => {
    const link = event.target.closest('a[href]');
    if (!link) return;
    event.preventDefault();
    event.stopPropagation();
    if (!link.dataset.path) return show(document.querySelector(link.hash), 'start');
    if (editor) return open(link.dataset.path, link.dataset.line);
    const row = sourceRow(link.dataset, link);
    document.querySelector('.visited')?.classList.remove('visited');
    row.classList.add('visited');
    unfold(row);
    // So that Back returns to the link.
    history.pushState(null, '');
    show(row, 'center');
  };
  document.addEventListener('click', follow, { capture: true });

  document.body.classList.toggle('in-editor', Boolean(editor));
  for (const link of editor ? [] : document.querySelectorAll('a.place')) {
    if (!sourceRow(link.dataset, link)) link.removeAttribute('href');
  }
}
