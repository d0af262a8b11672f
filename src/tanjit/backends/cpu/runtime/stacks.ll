; Stacks of our own, on which recursion and large frames run, so that they do not depend on the size of the thread's.
;
; A segment, from its top down:  8 MB for recursive calls, the program's own `frames` for the last of those calls,
;                                8 MB for the libraries that it calls (OpenBLAS can take half of that), a guard.
; Above its top:                 0 its size, 8 the next spare segment.
; A thread's record:             0 where it left its own stack, or null while it is there, 8 its spare segments,
;                                16 the bytes that this call uses, 24 the bottom of its own stack, 32 its margin.
; In the context:                152 the top of the segment that its code runs on.
;
; Python is always called on the thread's own stack, since it and `greenlet` take that for granted.

declare ptr @llvm.stacksave.p0()
declare void @llvm.stackrestore.p0(ptr)
declare i64 @llvm.umin.i64(i64, i64)
declare ptr @mmap(ptr, i64, i32, i32, i32, i64)
declare i32 @mprotect(ptr, i64, i32)
declare i32 @munmap(ptr, i64)
declare i32 @pthread_key_create(ptr, ptr)
declare ptr @pthread_getspecific(i64)
declare i32 @pthread_setspecific(i64, ptr)
declare extern_weak i32 @pthread_getattr_np(i64, ptr)
declare i32 @pthread_attr_getstack(ptr, ptr, ptr)
declare i32 @pthread_attr_destroy(ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare void @PyErr_SetString(ptr, ptr)
@PyExc_RecursionError = external global ptr

@tj_deepest = global i64 0
@stack_key = internal global i64 0
@stack_flags = internal global i32 0
@stack_is_full = private constant [56 x i8] c"maximum recursion depth exceeded for the thread's stack\00"

; `flags` ask `mmap` for private memory.
define void @tj_start_stacks(i32 %flags) nounwind {
  store i32 %flags, ptr @stack_flags
  call i32 @pthread_key_create(ptr @stack_key, ptr @end_thread)
  ret void
}

define internal ptr @this_thread() alwaysinline {
start:
  %key = load i64, ptr @stack_key
  %known = call ptr @pthread_getspecific(i64 %key)
  %none = icmp eq ptr %known, null
  br i1 %none, label %make, label %found
found:
  ret ptr %known
make:
  %new = call ptr @start_thread(i64 %key)
  ret ptr %new
}

; Only Linux says where a thread's stack ends. Elsewhere the margin stays zero.
define internal ptr @start_thread(i64 %key) noinline {
start:
  %attributes = alloca [16 x i64]
  %size.at = alloca i64
  %thread = call ptr @calloc(i64 1, i64 40)
  call i32 @pthread_setspecific(i64 %key, ptr %thread)
  %able = icmp ne ptr @pthread_getattr_np, null
  br i1 %able, label %ask, label %done
ask:
  %self = call i64 @pthread_self()
  %error = call i32 @pthread_getattr_np(i64 %self, ptr %attributes)
  %told = icmp eq i32 %error, 0
  br i1 %told, label %note, label %done
note:
  %bottom.at = getelementptr i8, ptr %thread, i64 24
  %margin.at = getelementptr i8, ptr %thread, i64 32
  call i32 @pthread_attr_getstack(ptr %attributes, ptr %bottom.at, ptr %size.at)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %size = load i64, ptr %size.at
  %half = lshr i64 %size, 1
  %margin = call i64 @llvm.umin.i64(i64 %half, i64 131072)
  store i64 %margin, ptr %margin.at
  br label %done
done:
  ret ptr %thread
}

define internal void @end_thread(ptr %thread) {
  %spare.at = getelementptr i8, ptr %thread, i64 8
  call void @unmap_segments(ptr %spare.at)
  call void @free(ptr %thread)
  ret void
}

define internal void @unmap_segments(ptr %list) {
start:
  br label %test
test:
  %top = load ptr, ptr %list
  %empty = icmp eq ptr %top, null
  br i1 %empty, label %done, label %drop
drop:
  %size = load i64, ptr %top
  %next.at = getelementptr i8, ptr %top, i64 8
  %next = load ptr, ptr %next.at
  store ptr %next, ptr %list
  %down = sub i64 64, %size
  %base = getelementptr i8, ptr %top, i64 %down
  call i32 @munmap(ptr %base, i64 %size)
  br label %test
done:
  ret void
}

; The top of a segment of at least this size, or null. A call may have 2 GB of them in use, of which it fills half.
define internal ptr @take_segment(ptr %thread, i64 %size) alwaysinline {
start:
  %spare.at = getelementptr i8, ptr %thread, i64 8
  %spare = load ptr, ptr %spare.at
  %none = icmp eq ptr %spare, null
  br i1 %none, label %count, label %measure
measure:
  %its.size = load i64, ptr %spare
  %fits = icmp sge i64 %its.size, %size
  br i1 %fits, label %reuse, label %discard
reuse:
  %next.at = getelementptr i8, ptr %spare, i64 8
  %next = load ptr, ptr %next.at
  store ptr %next, ptr %spare.at
  ret ptr %spare
discard:
  call void @unmap_segments(ptr %spare.at)
  br label %count
count:
  %used.at = getelementptr i8, ptr %thread, i64 16
  %used = load i64, ptr %used.at
  %allowed = icmp slt i64 %used, 2147483648
  br i1 %allowed, label %map, label %fail
map:
  %flags = load i32, ptr @stack_flags
  %base = call ptr @mmap(ptr null, i64 %size, i32 3, i32 %flags, i32 -1, i64 0)
  %refused = icmp eq ptr %base, inttoptr (i64 -1 to ptr)
  br i1 %refused, label %fail, label %guard
guard:
  call i32 @mprotect(ptr %base, i64 1048576, i32 0)
  %up = sub i64 %size, 64
  %top = getelementptr i8, ptr %base, i64 %up
  store i64 %size, ptr %top
  ret ptr %top
fail:
  ret ptr null
}

; Call a function with the stack pointer at `top`, and note where it was. An `alloca` of a size that is not constant
; makes LLVM reach this frame through the frame pointer.
define internal i32 @on_stack(ptr %top, ptr %function, ptr %argument, ptr %note) noinline optnone {
  %is.null = icmp eq ptr %top, null
  %nothing = zext i1 %is.null to i64
  %unused = alloca i8, i64 %nothing
  store volatile ptr %unused, ptr %note
  %here = call ptr @llvm.stacksave.p0()
  store ptr %here, ptr %note
  call void @llvm.stackrestore.p0(ptr %top)
  %status = call i32 %function(ptr %argument)
  call void @llvm.stackrestore.p0(ptr %here)
  ret i32 %status
}

; The status of `function(arguments)` on a segment of its own, or `refusal` if none can be had.
; Back on its own stack, a thread keeps one segment.
define i32 @tj_on_segment(ptr %context, ptr %function, ptr %arguments, i64 %frames, i32 %refusal) nounwind {
start:
  %ignored = alloca ptr
  %thread = call ptr @this_thread()
  %over = add i64 %frames, 18874367
  %wanted = and i64 %over, -1048576
  %top = call ptr @take_segment(ptr %thread, i64 %wanted)
  %none = icmp eq ptr %top, null
  br i1 %none, label %fail, label %switch
fail:
  ret i32 %refusal
switch:
  %size = load i64, ptr %top
  call void @add_to(ptr %thread, i64 16, i64 %size)
  %top.at = getelementptr i8, ptr %context, i64 152
  %outer = load ptr, ptr %top.at
  store ptr %top, ptr %top.at
  %home = load ptr, ptr %thread
  %first = icmp eq ptr %home, null
  %note = select i1 %first, ptr %thread, ptr %ignored
  %status = call i32 @on_stack(ptr %top, ptr %function, ptr %arguments, ptr %note)
  store ptr %home, ptr %thread
  store ptr %outer, ptr %top.at
  %less = sub i64 0, %size
  call void @add_to(ptr %thread, i64 16, i64 %less)
  %spare.at = getelementptr i8, ptr %thread, i64 8
  br i1 %first, label %trim, label %keep
trim:
  call void @unmap_segments(ptr %spare.at)
  br label %keep
keep:
  %spare = load ptr, ptr %spare.at
  %next.at = getelementptr i8, ptr %top, i64 8
  store ptr %spare, ptr %next.at
  store ptr %top, ptr %spare.at
  ret i32 %status
}

define internal i32 @on_own_stack(ptr %thread, ptr %function, ptr %argument) {
start:
  %ignored = alloca ptr
  %home = load ptr, ptr %thread
  %there = icmp eq ptr %home, null
  br i1 %there, label %stay, label %switch
stay:
  %direct = call i32 %function(ptr %argument)
  ret i32 %direct
switch:
  %used.at = getelementptr i8, ptr %thread, i64 16
  %used = load i64, ptr %used.at
  store i64 0, ptr %used.at
  store ptr null, ptr %thread
  %status = call i32 @on_stack(ptr %home, ptr %function, ptr %argument, ptr %ignored)
  store ptr %home, ptr %thread
  store i64 %used, ptr %used.at
  ret i32 %status
}

; The record of a call: the function, which the result replaces, its arguments, and their number.
define internal i32 @call_recorded(ptr %call) {
  %arguments.at = getelementptr i8, ptr %call, i64 8
  %count.at = getelementptr i8, ptr %call, i64 16
  %function = load ptr, ptr %call
  %arguments = load ptr, ptr %arguments.at
  %count = load i64, ptr %count.at
  %result = call ptr @PyObject_Vectorcall(ptr %function, ptr %arguments, i64 %count, ptr null)
  store ptr %result, ptr %call
  ret i32 0
}

define ptr @tj_call_python(ptr %function, ptr %arguments, i64 %count) nounwind {
  %call = alloca [3 x ptr]
  %arguments.at = getelementptr i8, ptr %call, i64 8
  %count.at = getelementptr i8, ptr %call, i64 16
  store ptr %function, ptr %call
  store ptr %arguments, ptr %arguments.at
  store i64 %count, ptr %count.at
  %thread = call ptr @this_thread()
  call i32 @on_own_stack(ptr %thread, ptr @call_recorded, ptr %call)
  %result = load ptr, ptr %call
  ret ptr %result
}

; Whether the thread's own stack has room for a frame and then for Python. If not, RecursionError is set.
; Python counts the calls of a recursion that goes through a callback, but not the bytes that they take.
define i1 @tj_has_room_for_python(i64 %frame) nounwind {
start:
  %thread = call ptr @this_thread()
  %bottom.at = getelementptr i8, ptr %thread, i64 24
  %margin.at = getelementptr i8, ptr %thread, i64 32
  %bottom = load i64, ptr %bottom.at
  %margin = load i64, ptr %margin.at
  %home = load ptr, ptr %thread
  %here = call ptr @llvm.stacksave.p0()
  %there = icmp eq ptr %home, null
  %pointer = select i1 %there, ptr %here, ptr %home
  %address = ptrtoint ptr %pointer to i64
  %left = sub i64 %address, %bottom
  %needed = add i64 %margin, %frame
  %room = icmp uge i64 %left, %needed
  br i1 %room, label %done, label %raise
raise:
  %kind = load ptr, ptr @PyExc_RecursionError
  call void @PyErr_SetString(ptr %kind, ptr @stack_is_full)
  br label %done
done:
  ret i1 %room
}
