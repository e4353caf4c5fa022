"""What makes and measures the bundled checkpoints. Run each part from the clone: python -m research.NAME"""
