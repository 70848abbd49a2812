"""The LLVM text that surrounds every procedure."""

from mhkernels.compiler.context import STREAMS_WORD

# Makes a piece of scratch memory larger, keeping its content and its alignment.
GROW = """
declare ptr @malloc(i64)
declare void @free(ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

define internal i1 @grow(ptr %start.word, i64 %needed) noinline cold nounwind {
  %size.word = getelementptr i64, ptr %start.word, i64 1
  %block.word = getelementptr i64, ptr %start.word, i64 2
  %old.start = load ptr, ptr %start.word
  %old.size = load i64, ptr %size.word
  %old.block = load ptr, ptr %block.word
  %wanted = add i64 %needed, %old.size
  %size = add i64 %wanted, 64
  %total = add i64 %size, 64
  %block = call ptr @malloc(i64 %total)
  %got = icmp ne ptr %block, null
  br i1 %got, label %move, label %done
move:
  %address = ptrtoint ptr %block to i64
  %negated = sub i64 0, %address
  %gap = and i64 %negated, 63
  %start = getelementptr i8, ptr %block, i64 %gap
  call void @llvm.memcpy.p0.p0.i64(ptr %start, ptr %old.start, i64 %old.size, i1 false)
  call void @free(ptr %old.block)
  store ptr %start, ptr %start.word
  store i64 %size, ptr %size.word
  store ptr %block, ptr %block.word
  br label %done
done:
  ret i1 %got
}
"""
# The entry point: each row in turn, until one is handed back.
BATCH = """
define i64 @batch(ptr %context, ptr %inputs, i64 %count, ptr %outputs) nounwind {
entry:
  br label %test
test:
  %row = phi i64 [0, %entry], [%next, %work]
  %more = icmp slt i64 %row, %count
  br i1 %more, label %work, label %done
work:
  %finished = call i1 @point(ptr %context, ptr %inputs, i64 %row, ptr %outputs)
  %next = add i64 %row, 1
  br i1 %finished, label %test, label %done
done:
  ret i64 %row
}
"""
POINT = (
    "define i1 @point(ptr noalias %context, ptr noalias %inputs, i64 %row, ptr noalias %outputs) "
    'noinline nounwind "prefer-vector-width"="512"'
)
# A proposal that fails rewinds its stream, so that Python sees the draws that led to the failure.
# PCG64's state is a pointer to four words, and a word of buffered bits. Other generators have no
# state in the table, and a spare one stands in.
SAVE_STREAM = f"""
%streams.word = getelementptr i64, ptr %context, i64 {STREAMS_WORD}
%streams = load ptr, ptr %streams.word
%stream.entry = getelementptr [2 x ptr], ptr %streams, i64 %row, i64 0
%state.entry = getelementptr [2 x ptr], ptr %streams, i64 %row, i64 1
%stream = load ptr, ptr %stream.entry
%given = load ptr, ptr %state.entry
%spare = alloca [4 x i64]
store ptr %spare, ptr %spare
%rewinds = icmp ne ptr %given, null
%state = select i1 %rewinds, ptr %given, ptr %spare
%words = load ptr, ptr %state
%buffered = getelementptr i64, ptr %state, i64 1
%old.words = load [4 x i64], ptr %words
%old.buffered = load i64, ptr %buffered
"""
REWIND_STREAM = """
store [4 x i64] %old.words, ptr %words
store i64 %old.buffered, ptr %buffered
"""
