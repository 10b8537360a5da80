"""What every workload of the suite shares. It speaks the file protocol of docs/protocol.md."""
