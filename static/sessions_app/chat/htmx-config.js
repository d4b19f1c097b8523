// htmx reads its settings from the first such element as it loads; htmx.js takes this one away again.

export const hostsHtmx = window.htmx;
export const meta = Object.assign(document.createElement("meta"), {
  name: "htmx-config",
  content: JSON.stringify({
    prefix: "data-ub-",
    history: false,
    includeIndicatorCSS: false,
    defaultTimeout: 20_000,
  }),
});
document.head.prepend(meta);
