import { render } from "preact";
import { App } from "./App";
import { takeToken } from "./data/server";
import { loadFonts } from "./fonts";
import { applyTheme } from "./parts/Theme";
import "./styles/frame.css";
import "./styles/top.css";
import "./styles/graph.css";
import "./styles/panel.css";
import "./styles/code.css";
import "./styles/pages.css";

takeToken();
applyTheme();
loadFonts().then(() => render(<App />, document.body));
