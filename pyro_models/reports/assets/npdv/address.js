// The view as the part of the address after "#", so that it survives a reload, Back works, and it can be sent.
// A view is an object of strings, in which a key that is absent has its default.

class Address {
  /** `onChange` is called when the browser moves to another view, with whether that is one from this visit. */
  constructor(onChange) {
    window.addEventListener("popstate", ({ state }) => onChange(this.read(), Boolean(state)));
    // Links within the page only scroll, since following them would replace the view.
    for (const link of document.querySelectorAll('a[href^="#"]')) {
      link.onclick = (event) => {
        event.preventDefault();
        const target = byId(link.hash.slice(1));
        target.scrollIntoView({ block: link.matches(".skip") ? "nearest" : "start" });
        const inner = link.matches(".skip") && target.querySelector('[tabindex="0"], h2[tabindex]');
        if (!inner && !target.hasAttribute("tabindex")) target.tabIndex = -1;
        (inner || target).focus({ preventScroll: true });
      };
    }
  }

  read() {
    return Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  }

  /** With `replace`, Back skips the view before, as it should after each keystroke or turn of the wheel. */
  write(view, replace) {
    const hash = `#${new URLSearchParams(view)}`.replaceAll("%3A", ":").replaceAll("%2C", ",");
    if (replace) history.replaceState(true, "", hash);
    else if (hash !== (location.hash || "#")) history.pushState(true, "", hash);
  }
}

/** `text` as a whole number below `limit`, or undefined. An address may come from another fit, or be mistyped. */
function numberBelow(text, limit) {
  return /^\d+$/.test(text) && Number(text) < limit ? Number(text) : undefined;
}
