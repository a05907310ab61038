"""What an admin configures: settings, secrets, model connections and prices."""
