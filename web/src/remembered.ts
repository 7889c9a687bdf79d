/** The browser's storage, which a private window or a page on file:// may refuse. */

export function recall(key: string): string | null {
  try {
    return localStorage.getItem(`headwater.${key}`);
  } catch {
    return null;
  }
}

export function remember(key: string, value: string): void {
  try {
    localStorage.setItem(`headwater.${key}`, value);
  } catch {
    // It then lasts as long as the page.
  }
}
