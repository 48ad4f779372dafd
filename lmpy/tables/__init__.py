"""`model_table`: several fits side by side, as a paper shows them."""
