"""What evaluators spend on models, and the limits that it never passes."""
