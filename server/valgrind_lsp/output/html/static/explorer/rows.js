// A list of any length. Only the rows in sight are in the document.
/* global element */
/* exported Rows */
const ROW_HEIGHT = 22;
const SPARE_ROWS = 4;

class Rows {
  static #made = 0;
  #id = `rows-${Rows.#made++}`;
  #cells;
  #onChoice;
  #head = Object.assign(element('div', 'row head'), { role: 'row' });
  #body = Object.assign(element('div', 'rows-body'), { role: 'rowgroup' });
  #empty = element('p', 'empty');
  items = [];
  current = -1;

  /**
   * `cells(item, row)` gives a row's cells. `onChoice(item, isStep, target)` hears of a click or
   * a key; a step is a move to a neighbour, which is not worth a place in the history.
   */
  constructor({ label, role = 'grid', cells, onChoice }) {
    [this.#cells, this.#onChoice] = [cells, onChoice];
    this.node = element('div', 'rows', this.#head, this.#body, this.#empty);
    Object.assign(this.node, { role, ariaLabel: label, tabIndex: 0 });
    this.node.addEventListener('scroll', () => this.#draw());
    this.node.addEventListener('keydown', (event) => this.#onKey(event));
    this.#body.addEventListener('click', ({ target }) => {
      const row = target.closest('.row');
      if (row) this.choose(Number(row.dataset.index), false, target);
    });
    new ResizeObserver(() => this.#draw()).observe(this.node);
  }

  setHeads(heads) {
    for (const head of heads) head.role = 'columnheader';
    this.#head.replaceChildren(...heads);
  }

  setItems(items, whenEmpty = 'Nothing to show.') {
    [this.items, this.current] = [items, -1];
    this.invalidate();
    this.node.ariaRowCount = items.length + 1;
    this.#body.style.height = `${items.length * ROW_HEIGHT}px`;
    this.#empty.textContent = items.length ? '' : whenEmpty;
  }

  /** Makes the rows again at the next `mark`, for cells that depend on more than their item. */
  invalidate() {
    this.#body.replaceChildren();
  }

  /** Marks the row, or none if it is -1, and draws the rows in sight. */
  mark(index, isRevealed = true) {
    this.current = index;
    const { scrollTop, clientHeight } = this.node;
    // The head takes the room of one row.
    const [top, room] = [index * ROW_HEIGHT, clientHeight - 2 * ROW_HEIGHT];
    const miss = top < scrollTop ? top - scrollTop : Math.max(top - scrollTop - room, 0);
    if (index >= 0 && miss && isRevealed) {
      this.node.scrollTop = Math.abs(miss) <= ROW_HEIGHT ? scrollTop + miss : top - room / 2;
    }
    this.#draw();
  }

  choose(index, isStep, target) {
    this.mark(index);
    this.#onChoice(this.items[index], isStep, target);
  }

  #onKey(event) {
    if (event.target !== this.node || !this.items.length) return;
    const [page, far] = [Math.floor(this.node.clientHeight / ROW_HEIGHT) - 2, this.items.length];
    const steps = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -page,
      PageDown: page,
      Home: -far,
      End: far,
    };
    const step = event.key === 'Enter' ? 0 : steps[event.key];
    if (step === undefined) return;
    event.preventDefault();
    this.choose(Math.max(0, Math.min(this.current + step, far - 1)), step !== 0);
  }

  #draw() {
    const { scrollTop, clientHeight } = this.node;
    const first = Math.max(Math.floor(scrollTop / ROW_HEIGHT) - SPARE_ROWS, 0);
    const end = Math.ceil((scrollTop + clientHeight) / ROW_HEIGHT) + SPARE_ROWS;
    const drawn = new Map([...this.#body.children].map((row) => [Number(row.dataset.index), row]));
    const rows = this.items
      .slice(first, end)
      .map((item, offset) => drawn.get(first + offset) ?? this.#row(item, first + offset));
    this.#body.style.paddingTop = `${first * ROW_HEIGHT}px`;
    const isSame = rows.length === drawn.size && rows.every((row) => row.isConnected);
    if (!isSame) this.#body.replaceChildren(...rows);
    rows.forEach((row, offset) => {
      const isSelected = String(first + offset === this.current);
      if (row.ariaSelected !== isSelected) row.ariaSelected = isSelected;
    });
    this.node.setAttribute('aria-activedescendant', `${this.#id}-${this.current}`);
  }

  #row(item, index) {
    const row = element('div', 'row');
    Object.assign(row, { id: `${this.#id}-${index}`, role: 'row', ariaRowIndex: index + 2 });
    row.dataset.index = index;
    row.append(...this.#cells(item, row));
    for (const cell of row.children) cell.role = 'gridcell';
    return row;
  }
}
