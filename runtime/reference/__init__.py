"""The reference meaning of derivatives, by tagged numbers. The passes are tested against it."""
