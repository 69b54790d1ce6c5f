// Zooming a heap's flame graph, and moving about it with the arrows.
for (const flame of document.querySelectorAll('.heap-flame')) {
  const top = flame.querySelector('button');
  top.tabIndex = 0;

  flame.addEventListener('focusin', ({ target }) => {
    if (!target.matches('button')) return;
    flame.querySelector('button[tabindex="0"]').tabIndex = -1;
    target.tabIndex = 0;
  });
  flame.addEventListener('click', ({ target }) => {
    for (const branch of flame.querySelectorAll('.branch')) {
      branch.classList.toggle('zoomed', branch.contains(target));
    }
  });
  flame.addEventListener('keydown', (event) => {
    const branch = event.target.parentElement;
    const moves = {
      ArrowUp: branch.parentElement,
      ArrowDown: branch.querySelector(':scope > .zoomed') ?? branch.querySelector('.branch'),
      ArrowLeft: branch.previousElementSibling,
      ArrowRight: branch.nextElementSibling,
    };
    if (event.key === 'Escape') top.click();
    if (!(event.key in moves) || event.altKey) return;
    event.preventDefault();
    if (moves[event.key]?.matches('.branch')) moves[event.key].firstElementChild.focus();
  });
}
