name: Verdict
file: verdict.py
rules:
  - project: handbook
    # This chains it: it runs when the judge's score arrives.
    filter: has(feedback_key, "grounded")
    include_extended_stats: true
