// Small parts of the explorer. Text only ever enters the page as text nodes.
/* global grouped */
/* exported changeCell, changeInWords, costCell, counted, element, percent, signed, tabs, trendOf */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? '' : 's'}`;

const signed = (count) => `${count < 0 ? '−' : '+'}${grouped(Math.abs(count))}`;

/** With no whole, as in a difference of two runs, it is the count itself. */
function percent(part, whole) {
  if (whole === null) return signed(part);
  const share = whole ? (100 * part) / whole : 0;
  return share > 0 && share < 0.05 ? '<0.1%' : `${share.toFixed(1)}%`;
}

/** A count, and its share of `whole` as a figure and a bar. */
function costCell(cost, whole, isEstimate = false) {
  if (!cost) return element('span', 'cell cost');
  // A share of a difference says nothing.
  if (whole === null) return element('span', `cell cost ${trendOf(cost, 0)}`, signed(cost));
  const share = element('span', 'portion', percent(cost, whole));
  share.style.setProperty('--share', `${(100 * cost) / whole}%`);
  const count = `${isEstimate ? '≈' : ''}${grouped(cost)} `;
  const cell = element('span', 'cell cost', element('span', 'count-of-cost', count), share);
  cell.classList.toggle('estimate', isEstimate);
  return Object.assign(cell, { title: count });
}

function trendOf(now, before) {
  if (now === before) return 'same';
  return now > before ? 'worse' : 'better';
}

function changeInWords(now, before) {
  if (now === before) return 'no change';
  if (!before) return 'new';
  if (!now) return 'gone';
  if (now > 10 * before) return `▲×${grouped(Math.round(now / before))}`;
  if (2000 * now < before) return '▼99.9%'; // Only what is gone has lost all.
  return `${now > before ? '▲' : '▼'}${percent(Math.abs(now - before), before)}`;
}

function changeCell(now, before) {
  const cell = element('span', `cell change ${trendOf(now, before)}`);
  if (now === before) return cell;
  const amount = `${signed(now - before)} `;
  cell.append(
    element('span', 'count-of-cost', amount),
    element('span', 'portion', changeInWords(now, before)),
  );
  cell.title = `From ${grouped(before)} to ${grouped(now)}`;
  return cell;
}

/** Fills `list` with a tab for each view. Gives the function that marks one as chosen. */
function tabs(list, views, onChoice) {
  const keys = Object.keys(views);
  const buttons = keys.map((key, index) => {
    const button = Object.assign(element('button', '', views[key].title), { role: 'tab' });
    button.addEventListener('click', () => onChoice(key));
    button.addEventListener('keydown', (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step || event.altKey) return;
      const next = buttons.at((index + step) % buttons.length);
      next.click();
      next.focus();
    });
    return button;
  });
  list.append(...buttons);
  return (chosen) =>
    buttons.forEach((button, index) => {
      button.ariaSelected = keys[index] === chosen;
      button.tabIndex = keys[index] === chosen ? 0 : -1;
    });
}
