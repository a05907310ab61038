import { type CompletionSource, autocompletion, closeBrackets, closeBracketsKeymap, insertBracket } from "@codemirror/autocomplete";
import { defaultKeymap, history, historyKeymap, indentWithTab } from "@codemirror/commands";
import { javascript } from "@codemirror/lang-javascript";
import { python } from "@codemirror/lang-python";
import { HighlightStyle, bracketMatching, indentOnInput, indentUnit, syntaxHighlighting } from "@codemirror/language";
import { EditorState, type Extension } from "@codemirror/state";
import { EditorView, keymap, lineNumbers, placeholder } from "@codemirror/view";
import { tags } from "@lezer/highlight";
import type { Editor } from "../elements/editor";

const LANGUAGES: Record<string, () => Extension> = { python: () => [python(), indentUnit.of("    ")], javascript };

const HIGHLIGHTS = HighlightStyle.define([
  { tag: tags.keyword, color: "var(--link)" },
  { tag: [tags.string, tags.regexp], color: "var(--good)" },
  { tag: [tags.number, tags.bool, tags.null], color: "var(--warn)" },
  { tag: tags.comment, color: "var(--muted-foreground)" },
  { tag: tags.function(tags.definition(tags.variableName)), fontWeight: "600" },
]);

const THEME = EditorView.theme({
  "&": { maxHeight: "70vh", fontSize: "12.5px" },
  "&.cm-focused": { outline: "none" },
  ".cm-scroller": { fontFamily: "var(--font-mono)", lineHeight: "1.6", overflow: "auto" },
  ".cm-content": { minHeight: "var(--editor-height)", padding: "5px 2px", caretColor: "var(--foreground) !important" },
  ".cm-gutters": { background: "var(--background)", color: "var(--muted-foreground)", border: "none", borderRadius: "6px" },
  ".cm-placeholder": { color: "var(--muted-foreground)" },
  ".cm-tooltip": { background: "var(--popover)", border: "1px solid var(--border)", borderRadius: "6px" },
  ".cm-tooltip-autocomplete ul li[aria-selected]": { background: "var(--primary)", color: "var(--primary-foreground)" },
});

// Typing over highlighted text, Chromium would carry its colour on in an inline style, which the CSP refuses.
const TYPING_OVER = EditorView.domEventHandlers({
  beforeinput({ inputType, data }, view) {
    const { state } = view;
    if (inputType !== "insertText" || !data || state.selection.main.empty || state.readOnly) return false;
    view.dispatch(insertBracket(state, data) ?? state.update(state.replaceSelection(data), { userEvent: "input.type" }));
    return true;
  },
});

export function mount(host: Editor, root: ShadowRoot): EditorView {
  const { field } = host;
  const language = LANGUAGES[host.getAttribute("language") ?? ""];
  const autocomplete: CompletionSource = (context) => host.completions?.(context) ?? null;
  const submit = () => (field.form?.requestSubmit(), true);
  const extensions = [
    host.hasAttribute("single-line")
      ? [
          keymap.of([{ key: "Enter", run: submit }]),
          EditorView.clipboardInputFilter.of((text) => text.replace(/\s*\n\s*/g, " ")),
        ]
      : [],
    language
      ? [language(), lineNumbers(), indentOnInput(), closeBrackets(), TYPING_OVER, keymap.of([...closeBracketsKeymap, indentWithTab])]
      : EditorView.lineWrapping,
    history(),
    bracketMatching(),
    autocompletion({ icons: false }),
    keymap.of([...defaultKeymap, ...historyKeymap]),
    syntaxHighlighting(HIGHLIGHTS),
    THEME,
    field.placeholder ? placeholder(field.placeholder) : [],
    EditorState.readOnly.of(field.readOnly),
    EditorState.languageData.of(() => [{ autocomplete }]),
    EditorView.contentAttributes.of({ "aria-label": host.getAttribute("label")!, tabindex: "0" }),
    EditorView.updateListener.of(({ docChanged, state }) => {
      if (!docChanged) return;
      field.value = state.doc.toString();
      field.dispatchEvent(new Event("input", { bubbles: true }));
    }),
  ];
  return new EditorView({ doc: field.value, extensions, parent: root, root });
}
