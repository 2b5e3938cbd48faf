// Returns each text on the page that overprints another, or leaves its cell, its card or the window.
() => {
  const faults = [];
  const boxes = [];
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  scrollTo(0, 0);
  while (texts.nextNode()) {
    const text = texts.currentNode;
    if (!text.data.trim() || text.parentElement.closest(".clipped")) continue;
    const range = document.createRange();
    range.selectNodeContents(text);
    const frame = (text.parentElement.closest("td, th, .card") ?? document.documentElement).getBoundingClientRect();
    for (const box of range.getClientRects()) {
      if (box.left < frame.left - 1 || box.right > Math.min(frame.right, innerWidth) + 1) faults.push(`outside: ${text.data}`);
      for (const [other, its] of boxes) {
        const across = Math.min(box.right, its.right) - Math.max(box.left, its.left);
        const down = Math.min(box.bottom, its.bottom) - Math.max(box.top, its.top);
        if (across > 1 && down > 3 && other !== text) faults.push(`${text.data} over ${other.data}`);
      }
      boxes.push([text, box]);
    }
  }
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  return faults;
}
