from gpu_utd.output.tables import decimals, row_blocks, texts_of

__all__ = ["decimals", "row_blocks", "texts_of"]
