"""What several families of rules share. There are no rules here."""
