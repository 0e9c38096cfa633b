"""What a run reads and writes: Ludwig's files, and output for ParaView and for pictures."""
