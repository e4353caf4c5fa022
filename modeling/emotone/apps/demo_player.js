// Plays from a clicked timeline or segment, and moves the timelines' cursor. Gradio gives `element`.
element.addEventListener("click", ({ target, clientX }) => {
  const [timeline, button] = [target.closest(".timeline"), target.closest("[data-start]")];
  if (!timeline && !button) return;
  const player = element.querySelector("audio");
  const { left, width } = (timeline ?? button).getBoundingClientRect();
  player.currentTime = button ? button.dataset.start : (player.dataset.duration * (clientX - left)) / width;
  player.play().catch(() => {}); // a pause or a new file may come before it starts
});

function moveCursor({ target: player }) {
  player.parentElement?.style.setProperty(
    "--played",
    `${(100 * player.currentTime) / player.dataset.duration}%`,
  );
}
element.addEventListener("timeupdate", moveCursor, { capture: true });
