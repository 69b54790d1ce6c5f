// Filtering the findings by kind, file, test, state and text.
for (const filters of document.querySelectorAll('.findings .filters')) {
  const findings = [...filters.parentElement.querySelectorAll('.finding')].map((node) => {
    // The general advice is left out, or most words would match every finding of its kind.
    const parts = [...node.querySelectorAll(':scope > summary, .step, .subject, .marked .code')];
    const text = parts.map((part) => part.textContent).join(' ');
    return { node, facets: JSON.parse(node.dataset.facets), text: text.toLowerCase() };
  });
  const [status, fold] = [filters.querySelector('[role=status]'), filters.querySelector('.fold')];
  const shown = () => findings.map(({ node }) => node).filter((node) => !node.hidden);
  const isAllOpen = () => shown().every((node) => node.open);
  const nameTheButton = () => (fold.textContent = isAllOpen() ? 'Close all' : 'Open all');

  const filter = () => {
    const words = filters.querySelector('[type=search]').value.toLowerCase().split(/\s+/);
    const chosen = [...filters.querySelectorAll('select')].filter(({ value }) => value);
    for (const { node, facets, text } of findings) {
      const fits = chosen.every(({ name, value }) => facets[name].includes(value));
      node.hidden = !(fits && words.every((word) => text.includes(word)));
    }
    status.textContent = `${shown().length} of ${findings.length} shown`;
    nameTheButton();
  };

  filters.addEventListener('input', filter);
  filters.parentElement.addEventListener('toggle', nameTheButton, { capture: true });
  fold.addEventListener('click', () => {
    const opens = !isAllOpen();
    for (const node of shown()) node.open = opens;
  });
  filter();
}
