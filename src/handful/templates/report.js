// The page: which pick and group are shown, and the tables and map that follow them.

const byId = (id) => document.getElementById(id);

function build(data) {
  const { picks, rows } = data, state = { pick: -1, kept: -1, group: -1, cameFrom: null };
  const listedAt = new Map(picks.numbers.map((number, i) => [number, i]));
  const membersOf = new Map(picks.numbers.map((number) => [number, []]));
  for (let i = rows.rows.length - 1; i >= 0; i--) membersOf.get(rows.picks[i])?.push(i);

  const numbers = (name, values) => ({ name, value: (i) => values[i], show: (cell, i) => (cell.textContent = spelled(values[i])) });
  const cellsOf = (side) => [
    { name: "row", value: (i) => side.rows[i] },
    ...side.names.map((name, j) => ({ name, value: (i) => side.columns[j][i] })),
  ];
  const pickColumn = (numberOf) => ({
    name: "pick",
    value: (i) => ({ [GIVEN]: "a given row", [OUT_OF_REACH]: "out of reach" })[numberOf[i]] ?? numberOf[i] + 1,
    show(cell, i) {
      if (numberOf[i] < 0) return void (cell.textContent = this.value(i));
      const button = element(cell, "button", `Pick ${numberOf[i] + 1}`);
      button.onclick = () => {
        choose(listedAt.get(numberOf[i]), true);
        [state.cameFrom, byId("back").hidden] = [button, false];
        byId("detail").querySelector("h2").focus();
      };
    },
  });
  const closeness = {
    name: data.closeness + (data.unit && ` in ${data.unit}`),
    value: (i) => rows.closeness[i] ?? Infinity,
    show: (cell, i) => (cell.textContent = rows.closeness[i] ?? "no route"),
  };
  const pickColumns = [numbers("weight", picks.weights), numbers("gain", picks.gains), ...cellsOf(picks)];
  const tables = {
    picks: new RowTable(byId("picks"), [pickColumn(picks.numbers), ...pickColumns], { label: "the picks" }),
    rows: new RowTable(byId("rows"), [pickColumn(rows.picks), closeness, ...cellsOf(rows)], { label: `the ${data.thing}s` }),
    chosen: new RowTable(byId("chosen"), pickColumns, { isPlain: true }),
    members: new RowTable(byId("members"), [closeness, ...cellsOf(rows)], { label: `this pick's ${data.thing}s`, step: 10 }),
  };
  tables.picks.isChosen = (i) => i === state.pick;
  const map = data.map && new PickMap(byId("map"), data, state, choose);

  /** Show a pick. With none, go back to the one that was last kept. */
  function choose(i, isKept) {
    if (i < 0) i = state.kept;
    if (isKept) state.kept = i;
    if (i < 0 || i === state.pick) return;
    state.pick = i;
    const detail = byId("detail"), count = picks.counts[i], members = membersOf.get(picks.numbers[i]);
    const which = members.length < count ? `${spelled(members.length)} of them, evenly spaced` : "All of them";
    detail.hidden = false;
    detail.querySelector("h2").textContent = `Pick ${picks.numbers[i] + 1} stands for ${spelled(count)} ${data.thing}${count === 1 ? "" : "s"}`;
    detail.querySelector(".note").textContent = `${which}, nearest first:`;
    tables.chosen.list([i]);
    tables.members.list(members);
    tables.picks.highlight();
    map?.redraw();
  }

  function showGroup(group) {
    state.group = group;
    for (const name of ["picks", "rows"]) {
      const { groups, rows: all } = data[name];
      tables[name].list([...all.keys()].filter((i) => group < 0 || !groups || groups[i] === group));
    }
    if (!tables.picks.items.includes(state.kept)) choose(tables.picks.items[0] ?? -1, true);
    map?.redraw();
  }

  for (const [id, step] of [["previous", -1], ["next", 1]]) {
    byId(id).onclick = () => choose(tables.picks.found[tables.picks.found.indexOf(state.pick) + step] ?? -1, true);
  }
  byId("back").onclick = () => (state.cameFrom.isConnected ? state.cameFrom : tables.picks.search).focus();
  if (map) {
    byId("zoom-in").onclick = () => map.move(0, 0, 2);
    byId("zoom-out").onclick = () => map.move(0, 0, 0.5);
    byId("reset").onclick = () => map.fit();
  }
  if (byId("given")) new RowTable(byId("given"), cellsOf(data.given), { label: "the given rows", step: 10 }).list([...data.given.rows.keys()]);
  if (byId("groups")) {
    const part = (j) => data.groups.map((group) => group[j]), sizes = part(1);
    const columns = [{ name: "group", value: (i) => data.groups[i][0] }, numbers("rows", sizes), numbers("picks", part(2))];
    new RowTable(byId("groups"), columns, { label: "the groups" }).list([...sizes.keys()].sort((a, b) => sizes[b] - sizes[a]));
    data.groups.forEach(([name], i) => (element(byId("group"), "option", name.slice(0, 80)).value = i));
    byId("group").onchange = (event) => showGroup(Number(event.target.value));
  }
  showGroup(-1);
  return { data, map };
}

const unpacked = new Blob([bytes(byId("data").textContent)]).stream().pipeThrough(new DecompressionStream("gzip"));
const report = new Response(unpacked).json().then(build);
