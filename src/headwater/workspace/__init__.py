"""An opened project: its settings, its connections and its compiled graph."""
