import {
  acceptCompletion,
  autocompletion,
  type CompletionSource,
  closeBrackets,
  moveCompletionSelection,
  selectedCompletion,
} from "@codemirror/autocomplete";
import { defaultKeymap, history, historyField, historyKeymap, isolateHistory } from "@codemirror/commands";
import { PostgreSQL } from "@codemirror/lang-sql";
import { bracketMatching, syntaxHighlighting } from "@codemirror/language";
import { type Diagnostic, lintGutter, setDiagnostics } from "@codemirror/lint";
import { searchKeymap } from "@codemirror/search";
import { Annotation, EditorState, type Text } from "@codemirror/state";
import { EditorView, highlightActiveLine, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Remark } from "../data/types";

interface Props {
  label: string;
  /** Editors of one name share their cursor and what Ctrl-Z undoes, so both outlive a look at something else. */
  name: string;
  text: string;
  onChange(text: string): void;
  hint?: string;
  remarks?: Remark[];
  complete?: CompletionSource;
}

const fromOutside = Annotation.define<boolean>();
const KEPT = { history: historyField };
const closed = new Map<string, unknown>();

/** Tab takes the first offer. Enter takes only one that the arrows have chosen, and is otherwise a new line. */
function takeCompletion(view: EditorView): boolean {
  if (!selectedCompletion(view.state)) moveCompletionSelection(true)(view);
  return acceptCompletion(view);
}

function diagnostic(doc: Text, { line = 0, column = 1, length = 1, message, hint, severity }: Remark): Diagnostic {
  const within = doc.line(Math.min(Math.max(line, 1), doc.lines));
  // The server counts code points.
  const at = (count: number) => within.from + [...within.text].slice(0, count).join("").length;
  return {
    from: at(column - 1),
    to: line ? at(column - 1 + length) : within.from,
    severity: severity === "error" ? "error" : "warning",
    message: [message, hint].filter(Boolean).join("\n").replaceAll("`", ""),
  };
}

/** Tab only takes a completion, so that the keyboard can always leave. */
export function CodeEditor(props: Props) {
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    const autocomplete: CompletionSource = (context) => latest.current.complete?.(context) ?? null;
    const extensions = [
      lintGutter(),
      lineNumbers(),
      EditorView.lineWrapping,
      history(),
      highlightActiveLine(),
      bracketMatching(),
      closeBrackets(),
      autocompletion({ icons: false, selectOnOpen: false, interactionDelay: 0, override: [autocomplete] }),
      PostgreSQL.language,
      syntaxHighlighting(classHighlighter),
      placeholder(latest.current.hint ?? ""),
      keymap.of([{ key: "Tab", run: takeCompletion }, ...defaultKeymap, ...historyKeymap, ...searchKeymap]),
      EditorView.contentAttributes.of({ "aria-label": latest.current.label }),
      EditorView.updateListener.of(({ docChanged, transactions, state }) => {
        const isTyped = docChanged && !transactions.some((each) => each.annotation(fromOutside));
        if (isTyped) latest.current.onChange(state.doc.toString());
      }),
    ];
    const { name, text } = latest.current;
    const state = closed.has(name)
      ? EditorState.fromJSON(closed.get(name), { extensions }, KEPT)
      : EditorState.create({ doc: text, extensions });
    const scrollTo = EditorView.scrollIntoView(state.selection.main);
    const opened = new EditorView({ state, scrollTo, parent: host.current as HTMLElement });
    view.current = opened;
    return () => {
      closed.set(name, opened.state.toJSON(KEPT));
      opened.destroy();
    };
  }, []);

  useLayoutEffect(() => {
    const doc = view.current?.state.doc;
    if (!doc || doc.toString() === props.text) return;
    view.current?.dispatch({
      changes: { from: 0, to: doc.length, insert: props.text },
      annotations: [fromOutside.of(true), isolateHistory.of("full")],
    });
  }, [props.text]);

  useLayoutEffect(() => {
    const state = view.current?.state;
    const marks = state && props.remarks?.map((remark) => diagnostic(state.doc, remark));
    if (state) view.current?.dispatch(setDiagnostics(state, marks ?? []));
  }, [props.remarks]);

  return <div class="code-editor" ref={host} />;
}
