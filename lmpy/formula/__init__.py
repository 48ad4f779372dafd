"""R's formula language: text to an expression tree, the tree to terms, and expressions to values."""
