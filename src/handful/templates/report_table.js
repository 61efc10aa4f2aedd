// Tables that sort, search and grow. Text from the user's file only ever goes into textContent.

function element(parent, tag, text = "") {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

const spelled = (number) => number.toLocaleString("en", { maximumSignificantDigits: 12 });
const alphabet = new Intl.Collator(undefined, { numeric: true });

/** A column is { name, value(i) }, and perhaps show(cell, i) in place of the value's text. */
class RowTable {
  static LONG = 200; // characters; a longer cell is folded

  constructor(parent, columns, { label, step = 20, isPlain = false }) {
    if (matchMedia("(max-width: 44rem)").matches) step = 5; // there, each row is a tall card
    Object.assign(this, { columns, step, items: [], sorted: null, isChosen: () => false });
    const controls = element(parent, "p");
    controls.className = "controls";
    this.search = element(controls, "input");
    Object.assign(this.search, { type: "search", placeholder: "Search", ariaLabel: `Search ${label}` });
    this.search.oninput = () => this.list(this.items);
    this.count = Object.assign(element(controls, "span"), { role: "status" });
    const table = element(Object.assign(element(parent, "div"), { className: "scroll" }), "table");
    const head = element(element(table, "thead"), "tr");
    this.headings = columns.map((column, j) => {
      const heading = element(head, "th", isPlain ? column.name : "");
      if (!isPlain) element(heading, "button", column.name).onclick = () => this.sortBy(j);
      return heading;
    });
    this.body = element(table, "tbody");
    this.more = element(parent, "button", "Show more");
    this.more.onclick = () => this.grow(5 * step);
    if (isPlain) controls.remove();
  }

  sortBy(j) {
    const sign = this.sorted?.j === j ? -this.sorted.sign : 1;
    this.sorted = { j, sign };
    this.headings.forEach((heading, own) => {
      heading.ariaSort = own !== j ? null : sign > 0 ? "ascending" : "descending";
    });
    this.list(this.items);
  }

  /** Show these items, as far as they have every word of the search. */
  list(items) {
    const words = this.search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const matches = (i) => {
      const text = this.columns.map((column) => column.value(i)).join("\n").toLowerCase();
      return words.every((word) => text.includes(word));
    };
    this.items = items;
    this.found = words.length ? items.filter(matches) : items;
    if (this.sorted) this.found = this.inOrder(this.found);
    this.body.replaceChildren();
    this.grow(this.step);
  }

  /** Numbers, then text, then empty cells. */
  inOrder(items) {
    const { j, sign } = this.sorted;
    const keyed = items.map((i) => {
      const text = String(this.columns[j].value(i)).trim();
      const number = Number(text.replace(/^(-?\d+),(\d+)$/, "$1.$2"));
      return { i, text, number, kind: !text ? 2 : Number.isNaN(number) ? 1 : 0 };
    });
    const compare = (a, b) => (a.kind ? alphabet.compare(a.text, b.text) : a.number - b.number || 0);
    return keyed.sort((a, b) => a.kind - b.kind || sign * compare(a, b)).map((own) => own.i);
  }

  grow(most) {
    const first = this.body.rows.length;
    for (const i of this.found.slice(first, first + most)) {
      const line = Object.assign(element(this.body, "tr"), { item: i });
      for (const column of this.columns) {
        const cell = element(line, "td");
        cell.dataset.name = column.name;
        if (column.show) column.show(cell, i);
        else RowTable.write(cell, String(column.value(i)));
      }
    }
    this.count.textContent = `${spelled(this.body.rows.length)} of ${spelled(this.found.length)}`;
    this.more.hidden = this.body.rows.length === this.found.length;
    this.highlight();
  }

  highlight() {
    for (const line of this.body.rows) line.classList.toggle("chosen", this.isChosen(line.item));
  }

  static write(cell, text) {
    if (text.length <= RowTable.LONG) return void (cell.textContent = text);
    const folded = element(cell, "details");
    element(element(folded, "summary"), "span", [...text.slice(0, 400)].slice(0, 150).join("") + "…");
    element(folded, "div", text);
  }
}
