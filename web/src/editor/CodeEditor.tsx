import { acceptCompletion, autocompletion, type CompletionSource, closeBrackets } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap } from "@codemirror/commands";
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
  text: string;
  onChange(text: string): void;
  hint?: string;
  remarks?: Remark[];
  complete?: CompletionSource;
  onSave?(): void;
  onRun?(): void;
}

const fromOutside = Annotation.define<boolean>();

function diagnostic(doc: Text, { line = 0, column = 1, length = 1, message, hint, severity }: Remark): Diagnostic {
  const within = doc.line(Math.min(Math.max(line, 1), doc.lines));
  // The server counts code points.
  const at = (count: number) => within.from + [...within.text].slice(0, count).join("").length;
  return {
    from: at(column - 1),
    to: line ? at(column - 1 + length) : within.from,
    severity: severity === "error" ? "error" : "warning",
    message: [message, hint].filter(Boolean).join("\n"),
  };
}

/** Tab only takes a completion, so that the keyboard can always leave. */
export function CodeEditor(props: Props) {
  const host = useRef<HTMLDivElement>(null);
  const view = useRef<EditorView>(null);
  const latest = useRef(props);
  latest.current = props;

  useLayoutEffect(() => {
    const command = (key: string, name: "onSave" | "onRun") => ({
      key,
      run() {
        latest.current[name]?.();
        return true;
      },
    });
    const shortcuts = [
      command("Mod-s", "onSave"),
      command("Mod-Enter", "onRun"),
      { key: "Tab", run: acceptCompletion },
    ];
    const autocomplete: CompletionSource = (context) => latest.current.complete?.(context) ?? null;
    const extensions = [
      lintGutter(),
      lineNumbers(),
      EditorView.lineWrapping,
      history(),
      highlightActiveLine(),
      bracketMatching(),
      closeBrackets(),
      autocompletion({ icons: false, override: [autocomplete] }),
      PostgreSQL.language,
      syntaxHighlighting(classHighlighter),
      placeholder(latest.current.hint ?? ""),
      keymap.of([...shortcuts, ...defaultKeymap, ...historyKeymap, ...searchKeymap]),
      EditorView.contentAttributes.of({ "aria-label": latest.current.label }),
      EditorView.updateListener.of(({ docChanged, transactions, state }) => {
        const isTyped = docChanged && !transactions.some((each) => each.annotation(fromOutside));
        if (isTyped) latest.current.onChange(state.doc.toString());
      }),
    ];
    const state = EditorState.create({ doc: latest.current.text, extensions });
    view.current = new EditorView({ state, parent: host.current as HTMLElement });
    return () => view.current?.destroy();
  }, []);

  useLayoutEffect(() => {
    const doc = view.current?.state.doc;
    if (!doc || doc.toString() === props.text) return;
    view.current?.dispatch({
      changes: { from: 0, to: doc.length, insert: props.text },
      annotations: fromOutside.of(true),
    });
  }, [props.text]);

  useLayoutEffect(() => {
    const state = view.current?.state;
    const marks = state && props.remarks?.map((remark) => diagnostic(state.doc, remark));
    if (state) view.current?.dispatch(setDiagnostics(state, marks ?? []));
  }, [props.remarks]);

  return <div class="code-editor" ref={host} />;
}
