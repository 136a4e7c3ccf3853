// Shows one step at a time. Each widget carries this script, and the first to run serves all so far.
for (const root of document.querySelectorAll(".minigrad:not([data-phase])")) {
  const all = (selector) => [...root.querySelectorAll(selector)];
  const [steps, boxes, edges] = [".mg-step", ".mg-box", ".mg-edge"].map(all);
  const [canvas, svg] = [".mg-canvas", "svg"].map((selector) => root.querySelector(selector));
  const isWholePage = root.parentElement.classList.contains("minigrad-page");
  const largest = isWholePage ? 1.7 : 1.1;
  let current = 0;

  // The step at which a box gets its value, or its gradient; -1 if it has that from the start.
  const completedAt = (box, phase) =>
    steps.findIndex(({ dataset }) =>
      dataset.box === box.dataset.box && dataset.phase === phase && "completes" in dataset);
  const valueAt = boxes.map((box) => completedAt(box, "forward"));
  const gradAt = boxes.map((box) => completedAt(box, "backward"));

  function show(index) {
    current = Math.max(0, Math.min(steps.length - 1, index));
    const { phase, box: litBox, edges: litEdges } = steps[current].dataset;
    root.dataset.phase = phase;
    steps.forEach((step, k) => (step.hidden = k !== current));
    boxes.forEach((box, k) => {
      box.classList.toggle("mg-lit", box.dataset.box === litBox);
      box.classList.toggle("mg-no-value", current < valueAt[k]);
      box.classList.toggle("mg-no-grad", current < gradAt[k]);
    });
    for (const edge of edges) {
      const isLit = litEdges.split(" ").includes(edge.dataset.edge);
      edge.classList.toggle("mg-lit", isLit);
      if (isLit) svg.insertBefore(edge, boxes[0]); // above the edges that share its lane
    }
    const inPhase = steps.filter((step) => step.dataset.phase === phase);
    root.querySelector(".mg-count").textContent =
      `${phase === "forward" ? "Forward" : "Backward"} ` +
      `${inPhase.indexOf(steps[current]) + 1}/${inPhase.length}`;
    for (const button of all("button")) {
      const stuck = { first: 0, back: 0, next: steps.length - 1, last: steps.length - 1 };
      button.setAttribute("aria-disabled", stuck[button.dataset.go] === current);
    }
    follow();
  }

  // Scroll the graph alone, never the notebook round it.
  function follow() {
    const box = (root.querySelector(".mg-box.mg-lit") ?? boxes[0]).getBoundingClientRect();
    const view = canvas.getBoundingClientRect();
    canvas.scrollLeft += box.left + box.width / 2 - (view.left + view.width / 2);
    canvas.scrollTop += box.top + box.height / 2 - (view.top + view.height / 2);
  }

  function fit() {
    const { width, height } = svg.viewBox.baseVal;
    const across = (canvas.offsetWidth - 18) / width; // with room for a scroll bar
    const down = (canvas.offsetHeight - 2) / height;
    const legible = isWholePage && canvas.offsetWidth > 500 ? 0.95 : 0.72; // below this, scroll
    const whole = Math.min(across, down, largest);
    const scale = whole >= legible ? whole : Math.max(legible, Math.min(across, largest / 1.5));
    svg.style.width = `${width * scale}px`;
    follow();
  }

  function switchTheme() {
    const [red] = getComputedStyle(root).backgroundColor.match(/\d+/);
    root.style.colorScheme = red > 127 ? "dark" : "light";
  }

  const actions = {
    first: () => show(0),
    back: () => show(current - 1),
    next: () => show(current + 1),
    last: () => show(steps.length - 1),
    theme: switchTheme,
  };
  // A presenter's clicker sends Page Up and Page Down.
  const keys = {
    Home: "first", End: "last", ArrowLeft: "back", ArrowRight: "next",
    ArrowUp: "back", ArrowDown: "next", PageUp: "back", PageDown: "next",
  };

  for (const button of all("button")) button.onclick = actions[button.dataset.go];
  boxes.forEach((box, k) => {
    box.onclick = () => show(root.dataset.phase === "backward" && gradAt[k] >= 0 ? gradAt[k] : valueAt[k]);
  });
  (isWholePage ? document : root).addEventListener("keydown", (event) => {
    if (!(event.key in keys) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    actions[keys[event.key]]();
  });
  new ResizeObserver(fit).observe(canvas);
  show(0);
}
