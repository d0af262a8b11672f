; Random bits for compiled code, as NumPy's `bitgen_t`:  0 state, 8 next_uint64, 16 next_uint32, 24 next_double.
;
; A call borrows one generator at a time, and holds its lock until it returns, calls Python, or borrows another.
; So a draw in a loop needs neither the GIL nor a lock, and no two threads can wait for each other.
; In the context:  96 the borrowed generator, 104 its bit generator, 112 the `bitgen_t` of that.

declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_Restore(ptr, ptr, ptr)
declare ptr @PyObject_GetAttrString(ptr, ptr)
declare ptr @PyObject_CallNoArgs(ptr)
declare void @Py_DecRef(ptr)
declare double @log(double)
declare double @llvm.sqrt.f64(double)
declare i64 @llvm.fshr.i64(i64, i64, i64)

@word.bit_generator = private constant [15 x i8] c"_bit_generator\00"
@word.capsule = private constant [8 x i8] c"capsule\00"
@word.BitGenerator = private constant [13 x i8] c"BitGenerator\00"
@word.lock = private constant [5 x i8] c"lock\00"
@word.acquire = private constant [8 x i8] c"acquire\00"
@word.release = private constant [8 x i8] c"release\00"

; Call a method of a bit generator's lock. It fails only if a signal ends the wait.
define internal i1 @tell_lock(ptr %owner, ptr %name) {
  %lock = call ptr @PyObject_GetAttrString(ptr %owner, ptr @word.lock)
  %method = call ptr @PyObject_GetAttrString(ptr %lock, ptr %name)
  %answer = call ptr @PyObject_CallNoArgs(ptr %method)
  %done = icmp ne ptr %answer, null
  call void @Py_DecRef(ptr %answer)
  call void @Py_DecRef(ptr %method)
  call void @Py_DecRef(ptr %lock)
  ret i1 %done
}

; The caller holds the GIL, and may have an exception set.
define void @tj_give_back(ptr %context) nounwind {
  %kind.at = alloca ptr
  %error.at = alloca ptr
  %traceback.at = alloca ptr
  %source.at = getelementptr i8, ptr %context, i64 96
  %source = load ptr, ptr %source.at
  %none = icmp eq ptr %source, null
  br i1 %none, label %done, label %give
give:
  store ptr null, ptr %source.at
  %owner.at = getelementptr i8, ptr %context, i64 104
  %owner = load ptr, ptr %owner.at
  call void @PyErr_Fetch(ptr %kind.at, ptr %error.at, ptr %traceback.at)
  call i1 @tell_lock(ptr %owner, ptr @word.release)
  call void @Py_DecRef(ptr %owner)
  %kind = load ptr, ptr %kind.at
  %error = load ptr, ptr %error.at
  %traceback = load ptr, ptr %traceback.at
  call void @PyErr_Restore(ptr %kind, ptr %error, ptr %traceback)
  br label %done
done:
  ret void
}

; The `bitgen_t` of a `Generator` or a `RandomState`, or null with an exception set.
define ptr @tj_borrow(ptr %context, ptr %source) nounwind {
start:
  %source.at = getelementptr i8, ptr %context, i64 96
  %owner.at = getelementptr i8, ptr %context, i64 104
  %bits.at = getelementptr i8, ptr %context, i64 112
  %current = load ptr, ptr %source.at
  %same = icmp eq ptr %current, %source
  br i1 %same, label %held, label %change
held:
  %known = load ptr, ptr %bits.at
  ret ptr %known
change:
  %gil = call i32 @PyGILState_Ensure()
  call void @tj_give_back(ptr %context)
  %owner = call ptr @PyObject_GetAttrString(ptr %source, ptr @word.bit_generator)
  %locked = call i1 @tell_lock(ptr %owner, ptr @word.acquire)
  br i1 %locked, label %take, label %fail
take:
  %capsule = call ptr @PyObject_GetAttrString(ptr %owner, ptr @word.capsule)
  %bits = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr @word.BitGenerator)
  call void @Py_DecRef(ptr %capsule)
  store ptr %source, ptr %source.at
  store ptr %owner, ptr %owner.at
  store ptr %bits, ptr %bits.at
  br label %done
fail:
  call void @Py_DecRef(ptr %owner)
  br label %done
done:
  %result = phi ptr [%bits, %take], [null, %fail]
  call void @PyGILState_Release(i32 %gil)
  ret ptr %result
}

define double @tj_uniform(ptr %bits) nounwind {
  %state = load ptr, ptr %bits
  %next.at = getelementptr i8, ptr %bits, i64 24
  %next = load ptr, ptr %next.at
  %x = call double %next(ptr %state)
  ret double %x
}

; Marsaglia's polar method, which gives a pair. `%spare` is an int32 that says whether one is left, and at 8 that one.
define double @tj_legacy_normal(ptr %bits, ptr %spare) nounwind {
start:
  %left.at = getelementptr i8, ptr %spare, i64 8
  %flag = load i32, ptr %spare
  %empty = icmp eq i32 %flag, 0
  br i1 %empty, label %try, label %use
use:
  %left = load double, ptr %left.at
  store i32 0, ptr %spare
  store double 0.0, ptr %left.at
  ret double %left
try:
  %u = call double @tj_uniform(ptr %bits)
  %v = call double @tj_uniform(ptr %bits)
  %u2 = fadd double %u, %u
  %v2 = fadd double %v, %v
  %x = fsub double %u2, 1.0
  %y = fsub double %v2, 1.0
  %xx = fmul double %x, %x
  %yy = fmul double %y, %y
  %square = fadd double %xx, %yy
  %inside = fcmp olt double %square, 1.0
  %off.centre = fcmp ogt double %square, 0.0
  %good = and i1 %inside, %off.centre
  br i1 %good, label %scale, label %try
scale:
  %logarithm = call double @log(double %square)
  %twice = fmul double %logarithm, -2.0
  %ratio = fdiv double %twice, %square
  %factor = call double @llvm.sqrt.f64(double %ratio)
  %kept = fmul double %factor, %x
  %given = fmul double %factor, %y
  store i32 1, ptr %spare
  store double %kept, ptr %left.at
  ret double %given
}

; O'Neill's PCG64, on the words of a generator that was made inside compiled code:
; the high and low halves of the state and of the increment, whether 32 bits are left over, and those bits.

define internal i128 @wide(ptr %words) alwaysinline {
  %low.at = getelementptr i64, ptr %words, i64 1
  %high = load i64, ptr %words
  %low = load i64, ptr %low.at
  %high.wide = zext i64 %high to i128
  %low.wide = zext i64 %low to i128
  %top = shl i128 %high.wide, 64
  %both = or i128 %top, %low.wide
  ret i128 %both
}

define internal i64 @pcg_64(ptr %words) {
  %low.at = getelementptr i64, ptr %words, i64 1
  %increment.at = getelementptr i64, ptr %words, i64 2
  %state = call i128 @wide(ptr %words)
  %increment = call i128 @wide(ptr %increment.at)
  %product = mul i128 %state, 47026247687942121848144207491837523525
  %next = add i128 %product, %increment
  %top = lshr i128 %next, 64
  %high = trunc i128 %top to i64
  %low = trunc i128 %next to i64
  store i64 %high, ptr %words
  store i64 %low, ptr %low.at
  %folded = xor i64 %high, %low
  %turn = lshr i64 %high, 58
  %x = call i64 @llvm.fshr.i64(i64 %folded, i64 %folded, i64 %turn)
  ret i64 %x
}

define internal i32 @pcg_32(ptr %words) {
start:
  %flag.at = getelementptr i64, ptr %words, i64 4
  %left.at = getelementptr i64, ptr %words, i64 5
  %flag = load i64, ptr %flag.at
  %left = load i64, ptr %left.at
  %flipped = xor i64 %flag, 1
  store i64 %flipped, ptr %flag.at
  %empty = icmp eq i64 %flag, 0
  br i1 %empty, label %draw, label %done
draw:
  %fresh = call i64 @pcg_64(ptr %words)
  %high = lshr i64 %fresh, 32
  store i64 %high, ptr %left.at
  br label %done
done:
  %word = phi i64 [%left, %start], [%fresh, %draw]
  %x = trunc i64 %word to i32
  ret i32 %x
}

define internal double @pcg_double(ptr %words) {
  %word = call i64 @pcg_64(ptr %words)
  %top = lshr i64 %word, 11
  %whole = sitofp i64 %top to double
  %x = fmul double %whole, 0x3CA0000000000000
  ret double %x
}

; Fill five words at `%bits` with a `bitgen_t` that advances `%words`.
define void @tj_pcg(ptr %bits, ptr %words) nounwind {
  %whole = insertvalue [5 x ptr] [ptr null, ptr @pcg_64, ptr @pcg_32, ptr @pcg_double, ptr @pcg_64], ptr %words, 0
  store [5 x ptr] %whole, ptr %bits
  ret void
}
