// A list with one current item, whose rows are made only as they come near the screen.

class LazyList {
  /** A row lasts as long as its item's key, so that a change to the review never takes it from under a finger. */
  constructor(node, batch, { keyOf, makeRow, markRow }) {
    Object.assign(this, { node, batch, keyOf, makeRow, markRow, items: [], index: 0, from: 0, to: 0 });
    this.ends = new IntersectionObserver((seen) => {
      const isSeen = (row) => seen.some((each) => each.isIntersecting && each.target === row);
      const [atTop, atBottom] = [node.firstElementChild, node.lastElementChild].map(isSeen);
      if (atTop || atBottom) this.fill(this.from - atTop * batch, this.to + atBottom * batch);
    });
  }

  get current() {
    return this.items[this.index];
  }

  get row() {
    return this.node.children[this.index - this.from];
  }

  get hasFocus() {
    return this.node.contains(document.activeElement);
  }

  /** With `isNew`, the list starts afresh, around its current item. */
  show(items, index, isNew) {
    const hadFocus = this.hasFocus;
    Object.assign(this, { items, index: Math.max(0, Math.min(index, items.length - 1)) });
    if (isNew) this.node.replaceChildren();
    const [from, to] = isNew || this.index < this.from - this.batch ? [Infinity, 0] : [this.from, this.to];
    this.fill(Math.min(from, this.index - this.batch), Math.max(to, this.index + this.batch));
    if (isNew) for (const each of [this.node.parentElement, this.node.closest("section")]) each.scrollTop = 0;
    if (isNew && this.index) this.reveal();
    if (hadFocus) this.focus();
  }

  /** Make the rows of these items, and only those. */
  fill(from, to) {
    Object.assign(this, { from: Math.max(from, 0), to: Math.min(to, this.items.length) });
    const shown = this.items.slice(this.from, this.to);
    const [keys, old] = [shown.map(this.keyOf), new Map([...this.node.children].map((row) => [row.key, row]))];
    const wanted = new Set(keys);
    for (const [key, row] of old) if (!wanted.has(key)) row.remove();
    let next = this.node.firstElementChild;
    shown.forEach((item, place) => {
      const [row, index] = [
        old.get(keys[place]) ?? Object.assign(this.makeRow(), { key: keys[place] }),
        this.from + place,
      ];
      if (row === next) next = row.nextElementSibling;
      else this.node.insertBefore(row, next);
      if (row.item !== item || row.index !== index || row.tabIndex === 0 || index === this.index) this.mark(row, index);
    });
    this.ends.disconnect();
    if (this.from) this.ends.observe(this.node.firstElementChild);
    if (this.to < this.items.length) this.ends.observe(this.node.lastElementChild);
  }

  /** The current row is the list's one stop for the Tab key. */
  mark(row, index) {
    Object.assign(row, { item: this.items[index], index, tabIndex: index === this.index ? 0 : -1 });
    this.markRow(row, row.item, index === this.index);
  }

  /** Gives false where there is no such item. */
  select(index) {
    if (index < 0 || index >= this.items.length) return false;
    this.show(this.items, index, false);
    this.reveal();
    return true;
  }

  reveal() {
    this.row?.scrollIntoView({ block: "nearest" });
  }

  focus() {
    this.row?.focus({ preventScroll: true });
  }
}
