; Buffers of zeros that take memory only where they are written, as NumPy's do.
;
; A fresh buffer comes from `calloc`. One from the arena is cleared a piece at a time, but for the pieces that are zero
; already, which may never have been touched. If it is large and seems to be nearly all such, a fresh one is quicker.

declare i64 @llvm.vector.reduce.or.v64i64(<64 x i64>)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)

; For a piece of 16 KB.
define internal i1 @is_zero(ptr %piece) alwaysinline {
start:
  br label %look
look:
  %k = phi i64 [0, %start], [%following, %onward]
  %words.at = getelementptr <64 x i64>, ptr %piece, i64 %k
  %words = load <64 x i64>, ptr %words.at, align 64
  %bits = call i64 @llvm.vector.reduce.or.v64i64(<64 x i64> %words)
  %clean = icmp eq i64 %bits, 0
  br i1 %clean, label %onward, label %done
onward:
  %following = add i64 %k, 1
  %more = icmp slt i64 %following, 32
  br i1 %more, label %look, label %done
done:
  ret i1 %clean
}

; A kernel for the thread pool, over pieces of 16 KB.
define internal void @clear_pieces(ptr %data, i64 %from, i64 %to, i64 %chunk) {
start:
  br label %test
test:
  %k = phi i64 [%from, %start], [%following, %look], [%following, %clear]
  %more = icmp slt i64 %k, %to
  br i1 %more, label %look, label %done
look:
  %following = add i64 %k, 1
  %piece = getelementptr [16384 x i8], ptr %data, i64 %k
  %clean = call i1 @is_zero(ptr %piece)
  br i1 %clean, label %test, label %clear
clear:
  call void @llvm.memset.p0.i64(ptr %piece, i8 0, i64 16384, i1 false)
  br label %test
done:
  ret void
}

; By 61 pieces, evenly spaced.
define internal i1 @seems_unwritten(ptr %buffer, i64 %bytes) {
start:
  %gap = udiv i64 %bytes, 62
  %step = and i64 %gap, -64
  br label %look
look:
  %k = phi i64 [1, %start], [%following, %onward]
  %at = mul i64 %k, %step
  %piece = getelementptr i8, ptr %buffer, i64 %at
  %clean = call i1 @is_zero(ptr %piece)
  br i1 %clean, label %onward, label %done
onward:
  %following = add i64 %k, 1
  %more = icmp slt i64 %following, 62
  br i1 %more, label %look, label %done
done:
  ret i1 %clean
}

; As `@tj_allocate`.
define ptr @tj_allocate_zeros(ptr %context, i64 %bytes) nounwind {
start:
  br label %take
take:
  %buffer = call ptr @allocate(ptr %context, i64 %bytes, i1 true)
  %refused = icmp eq ptr %buffer, null
  br i1 %refused, label %done, label %got
got:
  %data = getelementptr i8, ptr %buffer, i64 64
  %reused.at = getelementptr i8, ptr %buffer, i64 48
  %reused = load i64, ptr %reused.at
  %fresh = icmp eq i64 %reused, 0
  br i1 %fresh, label %done, label %used
used:
  %short = icmp slt i64 %bytes, 131072
  br i1 %short, label %rest, label %long
long:
  %large = icmp sge i64 %bytes, 33554432
  br i1 %large, label %sample, label %pieces
sample:
  %unwritten = call i1 @seems_unwritten(ptr %buffer, i64 %bytes)
  br i1 %unwritten, label %discard, label %pieces
discard:
  call void @unlink(ptr %context, ptr %buffer)
  call void @release(ptr %buffer)
  br label %take
pieces:
  %count = lshr i64 %bytes, 14
  %grains = lshr i64 %bytes, 18
  call i64 @tj_parallel(ptr @clear_pieces, ptr %data, i64 %count, i64 %grains, i1 true, ptr null)
  %whole = shl i64 %count, 14
  br label %rest
rest:
  %cleared = phi i64 [0, %used], [%whole, %pieces]
  %tail = getelementptr i8, ptr %data, i64 %cleared
  %left = sub i64 %bytes, %cleared
  call void @llvm.memset.p0.i64(ptr %tail, i8 0, i64 %left, i1 false)
  br label %done
done:
  ret ptr %buffer
}
