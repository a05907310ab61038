name: Grounded
type: llm
messages:
  - role: system
    template: Decide whether the documents support every claim in the answer. Ignore citations in square brackets.
  - role: user
    template: "Documents: {{documents}}\nAnswer: {{outputs.output}}"
variable_mapping:
  documents: child_runs[run_type=retriever].outputs.documents
feedback:
  - key: grounded
    type: boolean
rules:
  - project: handbook
    filter: eq(is_root, true)
