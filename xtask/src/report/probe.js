// Measures the report in `frame`, and leaves the result as JSON in this page's pre element.
function probe(frame, scrollTo) {
  const page = frame.contentDocument;
  const all = (selector, within = page) => [...within.querySelectorAll(selector)];
  const box = (element) => element.getBoundingClientRect();
  const words = (svg) => all("text", svg).filter((text) => /[a-z]{3}/i.test(text.textContent));
  const sticksOut = (inner, outer) =>
    box(inner).left < box(outer).left - 1 || box(inner).right > box(outer).right + 1 ||
    box(inner).top < box(outer).top - 3 || box(inner).bottom > box(outer).bottom + 3;
  const texts = all("svg text").filter((text) => text.textContent.trim());
  const size = (text) => parseFloat(frame.contentWindow.getComputedStyle(text).fontSize) * box(text.ownerSVGElement).width / text.ownerSVGElement.viewBox.baseVal.width;
  const found = {
    active_elements: all("script, img, iframe, object, link, b, h1 ~ h1, [onerror], a:not([href^='#'])").map((it) => it.tagName),
    requests: frame.contentWindow.performance.getEntriesByType("resource").map((it) => it.name),
    too_wide: all("body *").filter((it) => !it.closest("svg *, .scroll *") && box(it).right > frame.clientWidth + 1).map((it) => it.tagName),
    unlabelled_plots: all("svg").filter((svg) => words(svg).length < 2).map((svg) => svg.closest("section").id),
    clipped_labels: texts.filter((text) => sticksOut(text, text.ownerSVGElement)).map((text) => text.textContent),
    opens_with_findings: page.querySelector("h1 + .findings dd") !== null,
    plots: all("svg").length,
    smallest_text: Math.min(...texts.map(size)),
    height: page.documentElement.scrollHeight,
    text: page.body.textContent,
  };
  // Escaped, so that the dump of this page holds plain JSON.
  const escape = (mark) => "\\u" + mark.charCodeAt(0).toString(16).padStart(4, "0");
  document.querySelector("pre").textContent = JSON.stringify(found).replace(/[<>&\u00a0]/g, escape);
  if (scrollTo) page.querySelector(scrollTo).scrollIntoView();
}
