// Sorting and searching tables.
for (const head of document.querySelectorAll('.sortable th')) {
  head.addEventListener('click', () => {
    const isFigure = head.classList.contains('figure');
    const descends = head.ariaSort ? head.ariaSort === 'ascending' : isFigure;
    for (const other of head.parentElement.cells) other.ariaSort = null;
    head.ariaSort = descends ? 'descending' : 'ascending';

    const body = head.closest('table').tBodies[0];
    const { compare } = new Intl.Collator('en', { numeric: true });
    const order = (one, other) => {
      const [a, b] = [one, other].map((row) => row.cells[head.cellIndex]);
      return isFigure ? a.dataset.value - b.dataset.value : compare(a.textContent, b.textContent);
    };
    body.append(...[...body.rows].sort((a, b) => (descends ? order(b, a) : order(a, b))));
  });
}

for (const group of document.querySelectorAll('.sortables')) {
  const filter = () => {
    const words = group.querySelector('[type=search]').value.toLowerCase().split(/\s+/);
    for (const table of group.querySelectorAll('.sortable')) {
      const rows = [...table.querySelector('tbody').rows];
      for (const row of rows) {
        const text = `${row.cells[0].textContent} ${row.cells[0].title}`.toLowerCase();
        row.hidden = !words.every((word) => text.includes(word));
      }
      table.querySelector('.nothing').hidden = rows.some((row) => !row.hidden);
    }
  };
  group.addEventListener('input', filter);
  filter();
}
