// A Plotly chart in the console's colours. Plotly is large, so it loads when a chart with data is in view.

import { h } from "../app/dom.js";
import { colour } from "../app/theme.js";

let loading;

function loadPlotly() {
  loading ??= new Promise((resolve) => {
    const onerror = () => {
      loading = null;
      script.remove();
      resolve(null);
    };
    const script = h("script", { src: "/vendor/plotly.min.js", onload: () => resolve(window.Plotly), onerror });
    document.head.append(script);
  });
  return loading;
}

/** Plotly reads a subset of HTML in its labels. */
export const plain = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");

// A level is a horizontal line, such as the expert's return, with its name in the margin.
function levelLine({ value, tone }) {
  const line = { color: colour(tone), width: 1.25, dash: "dash" };
  return { type: "line", xref: "paper", x0: 0, x1: 1, y0: value, y1: value, line, opacity: 0.8 };
}

function levelName({ value, name, tone }) {
  const place = { xref: "paper", x: 1, xanchor: "left", xshift: 4, y: value };
  return { ...place, text: name, showarrow: false, font: { color: colour(tone) } };
}

function layout({ x, y, levels = [], legend = false, ...rest }) {
  const axis = {
    gridcolor: colour("grid"),
    linecolor: colour("line"),
    zeroline: false,
    fixedrange: true,
    automargin: true,
  };
  const shown = levels.filter(({ value }) => value != null);
  const values = shown.map(({ value }) => value);
  const room = 0.05 * (Math.max(...values) - Math.min(...values));
  const include = shown.length ? [Math.min(...values) - room, Math.max(...values) + room] : undefined;
  return {
    margin: { l: 44, r: shown.length ? 60 : 14, t: legend ? 26 : 10, b: 34 },
    paper_bgcolor: colour("surface"),
    plot_bgcolor: colour("surface"),
    font: { family: getComputedStyle(document.body).fontFamily, size: 11, color: colour("muted") },
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("surface"), bordercolor: colour("line"), font: { color: colour("text"), size: 12 } },
    showlegend: legend,
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal", bgcolor: colour("surface") },
    xaxis: {
      ...axis,
      showgrid: false,
      showline: true,
      spikethickness: -2,
      spikedash: "solid",
      spikecolor: colour("line"),
      ...x,
    },
    yaxis: { ...axis, nticks: 6, hoverformat: ".4~r", ticklabelstandoff: 6, autorangeoptions: { include }, ...y },
    shapes: shown.map(levelLine),
    annotations: shown.map(levelName),
    ...rest,
  };
}

export class Chart {
  #plot = h(".plot");
  #note;
  #describe = () => ({ traces: [] });
  #drawn = "";
  #inView = false;

  constructor(nothing, signal) {
    this.signal = signal;
    this.#note = h("p.nothing", nothing);
    this.element = h(".chart", this.#plot, this.#note);
    const sizes = new ResizeObserver(() => this.#draw());
    sizes.observe(this.element);
    const views = new IntersectionObserver((changes) => {
      this.#inView = changes.at(-1).isIntersecting;
      this.#draw();
    });
    views.observe(this.element);
    document.addEventListener("themechange", () => this.#draw(), { signal });
    signal.addEventListener("abort", () => {
      sizes.disconnect();
      views.disconnect();
      window.Plotly?.purge(this.#plot);
    });
  }

  /** `describe()` gives `{traces, x, y, levels, legend}`. It is called again when the theme changes. */
  show(describe) {
    this.#describe = describe;
    this.#draw();
  }

  async #draw() {
    const hasData = this.#describe().traces.some((trace) => trace.y.some((value) => value != null));
    this.#note.hidden = hasData;
    this.#plot.hidden = !hasData;
    const plotly = hasData && this.#inView && (await loadPlotly());
    const { clientWidth: width, clientHeight: height } = this.element;
    if (!plotly || !width || this.signal.aborted) return;
    const { traces, ...options } = this.#describe();
    const figure = [traces, layout({ ...options, width, height })];
    const text = JSON.stringify(figure);
    if (text === this.#drawn) return;
    this.#drawn = text;
    plotly.react(this.#plot, ...figure, { displayModeBar: false, showTips: false });
  }
}
