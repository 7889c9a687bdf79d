import { recall, remember } from "../remembered";
import { IconButton } from "./Icon";

/** Without a choice, the system's holds. */
export function applyTheme(theme = recall("theme")): void {
  if (theme) document.documentElement.style.colorScheme = theme;
}

export function ThemeSwitch() {
  const flip = () => {
    const chosen = document.documentElement.style.colorScheme;
    const isDark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    remember("theme", isDark ? "light" : "dark");
    applyTheme(isDark ? "light" : "dark");
  };
  return <IconButton shape="theme" label="Switch between light and dark" onClick={flip} />;
}
