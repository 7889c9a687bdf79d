import { keepToken } from "../data/server";

/** Takes the link of a server that was started anew, without leaving the page. */
export function TokenForm() {
  const submit = (event: Event) => {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    const pasted = String(new FormData(form).get("link")).trim();
    keepToken(/token=([\w-]+)/.exec(pasted)?.[1] ?? pasted);
    form.reset();
  };
  return (
    <form class="remark warning banner" aria-label="Reconnect" onSubmit={submit}>
      The server was started anew, and has a new link. Open that in any tab, or paste it here. Your edits are kept.
      <input name="link" required autocomplete="off" aria-label="The new link" placeholder="http://…?token=…" />
      <button type="submit">Connect</button>
    </form>
  );
}
