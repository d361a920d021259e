// Logs key events and the console's own announcements, all on the page's clock.

window.stopwatch = [];

addEventListener("keydown", (event) => stopwatch.push({ type: "key", at: event.timeStamp }), { capture: true });

document.addEventListener("rondel:answer", ({ detail }) => {
  stopwatch.push({ type: "answer", at: performance.now(), action: detail.action });
});

// Entries keep the order of the events, and get their time when they are on screen.
for (const type of ["query", "frame"]) {
  document.addEventListener(`rondel:${type}`, () => {
    const entry = { type, at: null, paint: null };
    stopwatch.push(entry);
    // A task queued from an animation frame runs once that frame has been painted.
    requestAnimationFrame((paint) => setTimeout(() => Object.assign(entry, { at: performance.now(), paint })));
  });
}
