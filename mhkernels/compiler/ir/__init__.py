"""The intermediate representation between the front end and LLVM, and the passes over it."""
