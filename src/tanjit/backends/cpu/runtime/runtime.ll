; Memory for compiled code: an arena of reference-counted buffers that is kept between calls,
; since fresh pages cost more than the arithmetic on them. What is kept past `tj_cache_limit` is offered to the system,
; which takes those pages only if it runs short, and then gives zeros in their place.
;
; A buffer's header:  0 count, 8 size class, 16 previous, 24 next, 32 the Python object that owns it,
;                     40 the block from the C library that it lies in, 48 whether it has been in the arena,
;                     56 a Python object that it keeps alive, 64 data.
; In the arena:       0 the next of its class, 16 where in the context its bytes are counted.
; A context:          0 the head of the ring of live buffers, 64 cached bytes, 72 live bytes, 80 next idle context,
;                     88 depth of calls, 96 to 112 see `draws.ll`, 120, 136 and 144 see `interrupts.ll`,
;                     128 where a failed check puts its details, 152 see `stacks.ll`,
;                     160 offered bytes, 168 how many bytes past the limit it may keep, 176 the most live bytes,
;                     640 the contexts of the chunks of parallel loops, 1152 a free list for each size class.
; A call takes a context and gives it back while it holds the GIL, so nothing here needs a lock.

declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare i64 @llvm.ctlz.i64(i64, i1)
declare i64 @llvm.smax.i64(i64, i64)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare ptr @PyCapsule_New(ptr, ptr, ptr)
declare ptr @PyCapsule_GetPointer(ptr, ptr)
declare void @Py_IncRef(ptr)

@tj_zeros = global [1024 x i8] zeroinitializer, align 64
@tj_peak_bytes = global i64 0
@tj_cache_limit = global i64 536870912
@tj_tape_ceiling = global i64 0
@idle = internal global ptr null

define internal i64 @class_size(i64 %class) alwaysinline {
  %quarter = and i64 %class, 3
  %fifths = add i64 %quarter, 5
  %power = lshr i64 %class, 2
  %shift = sub i64 %power, 2
  %size = shl i64 %fifths, %shift
  ret i64 %size
}

define internal void @add_to(ptr %context, i64 %at, i64 %change) alwaysinline {
  %place = getelementptr i8, ptr %context, i64 %at
  %old = load i64, ptr %place
  %new = add i64 %old, %change
  store i64 %new, ptr %place
  ret void
}

define internal ptr @free_list(ptr %context, i64 %class) alwaysinline {
  %lists = getelementptr i8, ptr %context, i64 1152
  %list = getelementptr ptr, ptr %lists, i64 %class
  ret ptr %list
}

define internal i64 @kept_bytes(ptr %context) alwaysinline {
  %place = getelementptr i8, ptr %context, i64 64
  %cached = load i64, ptr %place
  %offered.at = getelementptr i8, ptr %context, i64 160
  %offered = load i64, ptr %offered.at
  %kept = add i64 %cached, %offered
  ret i64 %kept
}

define internal i1 @has_room(ptr %context, i64 %size) alwaysinline {
  %kept = call i64 @kept_bytes(ptr %context)
  %after = add i64 %kept, %size
  %usual = load i64, ptr @tj_cache_limit
  %more.at = getelementptr i8, ptr %context, i64 168
  %more = load i64, ptr %more.at
  %limit = add i64 %usual, %more
  %room = icmp sle i64 %after, %limit
  ret i1 %room
}

define internal void @release(ptr %buffer) alwaysinline {
  %block.at = getelementptr i8, ptr %buffer, i64 40
  %block = load ptr, ptr %block.at
  call void @free(ptr %block)
  ret void
}

define ptr @tj_enter() nounwind {
  %waiting = load ptr, ptr @idle
  %none = icmp eq ptr %waiting, null
  br i1 %none, label %make, label %take
take:
  %link = getelementptr i8, ptr %waiting, i64 80
  %rest = load ptr, ptr %link
  store ptr %rest, ptr @idle
  ret ptr %waiting
make:
  %new = call ptr @new_context()
  %ceiling = load i64, ptr @tj_tape_ceiling
  %more.at = getelementptr i8, ptr %new, i64 168
  store i64 %ceiling, ptr %more.at
  ret ptr %new
}

define internal ptr @new_context() {
  %new = call ptr @calloc(i64 1, i64 3200)
  %previous = getelementptr i8, ptr %new, i64 16
  %next = getelementptr i8, ptr %new, i64 24
  store ptr %new, ptr %previous
  store ptr %new, ptr %next
  ret ptr %new
}

; Free whatever is still live, as after a failed check.
define internal void @clear_context(ptr %context) alwaysinline {
start:
  %source.at = getelementptr i8, ptr %context, i64 96
  %source = load ptr, ptr %source.at
  %borrowed = icmp ne ptr %source, null
  %next = getelementptr i8, ptr %context, i64 24
  br i1 %borrowed, label %give, label %test
give:
  call void @tj_give_back(ptr %context)
  br label %test
test:
  %buffer = load ptr, ptr %next
  %empty = icmp eq ptr %buffer, %context
  br i1 %empty, label %done, label %drop
drop:
  call void @tj_free(ptr %context, ptr %buffer)
  br label %test
done:
  %depth = getelementptr i8, ptr %context, i64 88
  store i64 0, ptr %depth
  ret void
}

define void @tj_leave(ptr %context) nounwind {
  call void @clear_context(ptr %context)
  call void @trim(ptr %context)
  %link = getelementptr i8, ptr %context, i64 80
  %rest = load ptr, ptr @idle
  store ptr %rest, ptr %link
  store ptr %context, ptr @idle
  ret void
}

define internal void @drop_cache(ptr %context) noinline {
start:
  br label %lists
lists:
  %class = phi i64 [0, %start], [%following, %emptied]
  %list = call ptr @free_list(ptr %context, i64 %class)
  br label %test
test:
  %buffer = load ptr, ptr %list
  %empty = icmp eq ptr %buffer, null
  br i1 %empty, label %emptied, label %drop
drop:
  %rest = load ptr, ptr %buffer
  store ptr %rest, ptr %list
  call void @release(ptr %buffer)
  br label %test
emptied:
  %following = add i64 %class, 1
  %more = icmp slt i64 %following, 256
  br i1 %more, label %lists, label %done
done:
  %cached = getelementptr i8, ptr %context, i64 64
  store i64 0, ptr %cached
  %offered = getelementptr i8, ptr %context, i64 160
  store i64 0, ptr %offered
  ret void
}

define internal i1 @is_over_limit(ptr %context) alwaysinline {
  %place = getelementptr i8, ptr %context, i64 64
  %cached = load i64, ptr %place
  %limit = load i64, ptr @tj_cache_limit
  %over = icmp sgt i64 %cached, %limit
  ret i1 %over
}

define internal void @trim(ptr %context) alwaysinline {
start:
  %over = call i1 @is_over_limit(ptr %context)
  br i1 %over, label %offer, label %done
offer:
  call void @offer_cache(ptr %context)
  %still = call i1 @is_over_limit(ptr %context)
  br i1 %still, label %drop, label %done
drop:
  call void @drop_cache(ptr %context)
  br label %done
done:
  ret void
}

; Those of 1 MB and more, but for the 64 KB at each end, so that whole pages of any size lie between.
define internal void @offer_cache(ptr %context) noinline {
start:
  br label %lists
lists:
  %class = phi i64 [80, %start], [%following, %ended]
  %size = call i64 @class_size(i64 %class)
  %list = call ptr @free_list(ptr %context, i64 %class)
  br label %test
test:
  %link = phi ptr [%list, %lists], [%buffer, %look], [%buffer, %offer], [%buffer, %count]
  %buffer = load ptr, ptr %link
  %empty = icmp eq ptr %buffer, null
  br i1 %empty, label %ended, label %look
look:
  %counter.at = getelementptr i8, ptr %buffer, i64 16
  %counter = load i64, ptr %counter.at
  %offered = icmp eq i64 %counter, 160
  br i1 %offered, label %test, label %offer
offer:
  %address = ptrtoint ptr %buffer to i64
  %past = add i64 %address, 65599
  %low = and i64 %past, -65536
  %end = add i64 %address, %size
  %high = and i64 %end, -65536
  %bytes = sub i64 %high, %low
  %pages = inttoptr i64 %low to ptr
  %taken = call i1 @os_offer(ptr %pages, i64 %bytes)
  br i1 %taken, label %count, label %test
count:
  store i64 160, ptr %counter.at
  %less = sub i64 0, %size
  call void @add_to(ptr %context, i64 64, i64 %less)
  call void @add_to(ptr %context, i64 160, i64 %size)
  br label %test
ended:
  %following = add i64 %class, 1
  %more = icmp slt i64 %following, 240
  br i1 %more, label %lists, label %done
done:
  ret void
}

; Before fresh memory is taken. All that the context holds stays within the limit of the most that it has had in use.
define internal void @make_room(ptr %context, i64 %size) noinline {
start:
  %live.at = getelementptr i8, ptr %context, i64 72
  %most.at = getelementptr i8, ptr %context, i64 176
  %live = load i64, ptr %live.at
  %earlier = load i64, ptr %most.at
  %needed = add i64 %live, %size
  %most = call i64 @llvm.smax.i64(i64 %earlier, i64 %needed)
  store i64 %most, ptr %most.at
  %kept = call i64 @kept_bytes(ptr %context)
  %held = add i64 %kept, %needed
  %spare = sub i64 %held, %most
  %limit = load i64, ptr @tj_cache_limit
  %over = icmp sgt i64 %spare, %limit
  br i1 %over, label %evict, label %done
evict:
  call void @drop_cache(ptr %context)
  store i64 %needed, ptr %most.at
  br label %done
done:
  ret void
}

; A buffer with a count of one, or null.
define ptr @tj_allocate(ptr %context, i64 %bytes) nounwind {
  %buffer = call ptr @allocate(ptr %context, i64 %bytes, i1 false)
  ret ptr %buffer
}

; There are four size classes to each doubling. With `zeroed`, a buffer that is not from the arena holds zeros.
define internal ptr @allocate(ptr %context, i64 %bytes, i1 %zeroed) alwaysinline {
start:
  %absurd = icmp ugt i64 %bytes, 1152921504606846976
  br i1 %absurd, label %fail, label %classify
classify:
  %some = call i64 @llvm.smax.i64(i64 %bytes, i64 1)
  %over = add i64 %some, 63
  %padded = and i64 %over, -64
  %last = add i64 %padded, 63
  %zeros = call i64 @llvm.ctlz.i64(i64 %last, i1 true)
  %shift = sub i64 61, %zeros
  %top = lshr i64 %last, %shift
  %scaled = shl i64 %shift, 2
  %partial = add i64 %scaled, %top
  %class = add i64 %partial, 4
  %size = call i64 @class_size(i64 %class)
  %list = call ptr @free_list(ptr %context, i64 %class)
  %cached = load ptr, ptr %list
  %miss = icmp eq ptr %cached, null
  br i1 %miss, label %fresh, label %reuse
reuse:
  %rest = load ptr, ptr %cached
  store ptr %rest, ptr %list
  %reused.at = getelementptr i8, ptr %cached, i64 48
  store i64 1, ptr %reused.at
  %counter.at = getelementptr i8, ptr %cached, i64 16
  %counter = load i64, ptr %counter.at
  %less = sub i64 0, %size
  call void @add_to(ptr %context, i64 %counter, i64 %less)
  br label %link
fresh:
  call void @make_room(ptr %context, i64 %size)
  br label %ask
ask:
  %spacious = add i64 %size, 64
  br i1 %zeroed, label %clean, label %dirty
clean:
  %clean.block = call ptr @calloc(i64 1, i64 %spacious)
  br label %asked
dirty:
  %dirty.block = call ptr @os_allocate(i64 %size)
  br label %asked
asked:
  %block = phi ptr [%clean.block, %clean], [%dirty.block, %dirty]
  %refused = icmp eq ptr %block, null
  br i1 %refused, label %refusal, label %got
refusal:  ; what is kept may be in the way
  %spare = call i64 @kept_bytes(ptr %context)
  %hopeless = icmp eq i64 %spare, 0
  br i1 %hopeless, label %fail, label %retry
retry:
  call void @drop_cache(ptr %context)
  br label %ask
got:
  %begin = ptrtoint ptr %block to i64
  %below = sub i64 0, %begin
  %gap = and i64 %below, 63
  %new = getelementptr i8, ptr %block, i64 %gap
  %block.at = getelementptr i8, ptr %new, i64 40
  store ptr %block, ptr %block.at
  %huge = icmp sge i64 %size, 4194304
  br i1 %huge, label %advise, label %link
advise:
  %address = ptrtoint ptr %new to i64
  %page = and i64 %address, -4096
  %aligned = inttoptr i64 %page to ptr
  call void @os_prefer_huge_pages(ptr %aligned, i64 %size)
  br label %link
link:
  %buffer = phi ptr [%cached, %reuse], [%new, %got], [%new, %advise]
  store i64 1, ptr %buffer
  %class.at = getelementptr i8, ptr %buffer, i64 8
  %previous.at = getelementptr i8, ptr %buffer, i64 16
  %next.at = getelementptr i8, ptr %buffer, i64 24
  %object.at = getelementptr i8, ptr %buffer, i64 32
  %head.at = getelementptr i8, ptr %context, i64 24
  %head = load ptr, ptr %head.at
  %back.at = getelementptr i8, ptr %head, i64 16
  store i64 %class, ptr %class.at
  store ptr %context, ptr %previous.at
  store ptr %head, ptr %next.at
  store ptr null, ptr %object.at
  %kept.at = getelementptr i8, ptr %buffer, i64 56
  store ptr null, ptr %kept.at
  store ptr %buffer, ptr %back.at
  store ptr %buffer, ptr %head.at
  call void @add_to(ptr %context, i64 72, i64 %size)
  %live.at = getelementptr i8, ptr %context, i64 72
  %live = load i64, ptr %live.at
  %peak = load atomic i64, ptr @tj_peak_bytes monotonic, align 8
  %record = icmp sgt i64 %live, %peak
  br i1 %record, label %note, label %done
note:
  store atomic i64 %live, ptr @tj_peak_bytes monotonic, align 8
  br label %done
done:
  ret ptr %buffer
fail:
  %most.at = getelementptr i8, ptr %context, i64 176
  store i64 0, ptr %most.at
  ret ptr null
}

define internal void @unlink(ptr %context, ptr %buffer) alwaysinline {
  %previous.at = getelementptr i8, ptr %buffer, i64 16
  %next.at = getelementptr i8, ptr %buffer, i64 24
  %previous = load ptr, ptr %previous.at
  %next = load ptr, ptr %next.at
  %forward.at = getelementptr i8, ptr %previous, i64 24
  %back.at = getelementptr i8, ptr %next, i64 16
  store ptr %next, ptr %forward.at
  store ptr %previous, ptr %back.at
  %class.at = getelementptr i8, ptr %buffer, i64 8
  %class = load i64, ptr %class.at
  %size = call i64 @class_size(i64 %class)
  %less = sub i64 0, %size
  call void @add_to(ptr %context, i64 72, i64 %less)
  ret void
}

define internal void @recycle(ptr %context, ptr %buffer) alwaysinline {
  %class.at = getelementptr i8, ptr %buffer, i64 8
  %class = load i64, ptr %class.at
  %size = call i64 @class_size(i64 %class)
  %room = call i1 @has_room(ptr %context, i64 %size)
  br i1 %room, label %keep, label %drop
keep:
  %list = call ptr @free_list(ptr %context, i64 %class)
  %rest = load ptr, ptr %list
  store ptr %rest, ptr %buffer
  store ptr %buffer, ptr %list
  %counter.at = getelementptr i8, ptr %buffer, i64 16
  store i64 64, ptr %counter.at
  call void @add_to(ptr %context, i64 64, i64 %size)
  ret void
drop:
  call void @release(ptr %buffer)
  ret void
}

define void @tj_free(ptr %context, ptr %buffer) nounwind noinline {
start:
  %kept.at = getelementptr i8, ptr %buffer, i64 56
  %kept = load ptr, ptr %kept.at
  call void @unlink(ptr %context, ptr %buffer)
  call void @recycle(ptr %context, ptr %buffer)
  %keeps = icmp ne ptr %kept, null
  br i1 %keeps, label %drop, label %done
drop:
  %gil = call i32 @PyGILState_Ensure()
  call void @Py_DecRef(ptr %kept)
  call void @PyGILState_Release(i32 %gil)
  br label %done
done:
  ret void
}

; Make a list's records twice as many. Its fields: 64 length, 72 capacity, 80 the buffer of records.
define i1 @tj_grow(ptr %context, ptr %list, i64 %record) nounwind {
start:
  %capacity.at = getelementptr i8, ptr %list, i64 72
  %records.at = getelementptr i8, ptr %list, i64 80
  %capacity = load i64, ptr %capacity.at
  %old = load ptr, ptr %records.at
  %doubled = shl i64 %capacity, 1
  %size = call i64 @llvm.smax.i64(i64 %record, i64 1)
  %fitting = udiv i64 64, %size
  %least = call i64 @llvm.smax.i64(i64 %fitting, i64 1)
  %wanted = call i64 @llvm.smax.i64(i64 %doubled, i64 %least)
  %bytes = mul i64 %wanted, %record
  %new = call ptr @tj_allocate(ptr %context, i64 %bytes)
  %refused = icmp eq ptr %new, null
  br i1 %refused, label %fail, label %take
take:
  store i64 %wanted, ptr %capacity.at
  store ptr %new, ptr %records.at
  %first = icmp eq ptr %old, null
  br i1 %first, label %done, label %move
move:
  %from = getelementptr i8, ptr %old, i64 64
  %to = getelementptr i8, ptr %new, i64 64
  %used = mul i64 %capacity, %record
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %used, i1 false)
  call void @tj_free(ptr %context, ptr %old)
  br label %done
done:
  ret i1 true
fail:
  ret i1 false
}

define internal void @capsule_died(ptr %capsule) {
  %buffer = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
  %context = load ptr, ptr @idle
  %none = icmp eq ptr %context, null
  br i1 %none, label %drop, label %keep
keep:
  call void @recycle(ptr %context, ptr %buffer)
  call void @trim(ptr %context)
  ret void
drop:
  call void @release(ptr %buffer)
  ret void
}

; A new reference to the Python object that keeps a buffer alive. A buffer of ours passes to a capsule.
define ptr @tj_export(ptr %context, ptr %buffer) nounwind {
  %object.at = getelementptr i8, ptr %buffer, i64 32
  %object = load ptr, ptr %object.at
  %ours = icmp eq ptr %object, null
  br i1 %ours, label %wrap, label %share
share:
  call void @Py_IncRef(ptr %object)
  ret ptr %object
wrap:
  call void @unlink(ptr %context, ptr %buffer)
  %capsule = call ptr @PyCapsule_New(ptr %buffer, ptr null, ptr @capsule_died)
  store ptr %capsule, ptr %object.at
  ret ptr %capsule
}
