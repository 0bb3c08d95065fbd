package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"
)

// sharedWatch is the one watch on a resource in a namespace. Unlike an informer, it caches no
// objects, and it tells its listeners when it is down. The View's mutex guards it.
type sharedWatch struct {
	view     *View
	resource Resource
	// started is closed once the first list and watch have been tried.
	started chan struct{}
	// listErr says why the View's index lacks this resource, and watchErr says why the index may be stale.
	listErr, watchErr error
	// downSince is when the last of those errors began.
	downSince time.Time
	listeners map[*Set]bool
}

// event is what a sharedWatch sends to a listener. An event with no object means that the watch went down or came back.
type event struct {
	at      time.Time
	object  *unstructured.Unstructured
	deleted bool
	down    bool
}

var errWatchClosed = Transient(errors.New("the watch was closed"))

func (w *sharedWatch) run(ctx context.Context) {
	markStarted := sync.OnceFunc(func() { close(w.started) })
	report := func(listErr, watchErr error) {
		w.setHealth(listErr, watchErr)
		markStarted()
	}
	var version string
	follow := func() (ok bool) {
		var listErr, watchErr error
		if version == "" {
			version, listErr = w.list(ctx)
		}
		if listErr == nil {
			version, watchErr = w.watch(ctx, version, func() { report(nil, nil) })
		}
		if listErr == nil && watchErr == nil {
			return true
		}
		report(listErr, watchErr)
		if apierrors.IsForbidden(listErr) || apierrors.IsForbidden(watchErr) {
			// Rights seldom change, but a server that is starting denies them for a moment.
			Sleep(ctx, 10*time.Second)
		}
		return false
	}
	// The back-off starts again after each watch that ended normally.
	for ctx.Err() == nil {
		Poll(ctx, 50*time.Millisecond, time.Second, follow)
	}
	report(ctx.Err(), nil)
}

func (w *sharedWatch) list(ctx context.Context) (string, error) {
	var nodes []*Owned
	_, version, err := w.view.client.ListMeta(ctx, Selection{Resource: w.resource, Namespace: w.view.namespace}, func(meta Meta) bool {
		if node := newNode(&w.resource, meta); node != nil {
			nodes = append(nodes, node)
		}
		return false
	})
	if err != nil {
		return "", err
	}
	w.view.mu.Lock()
	defer w.view.mu.Unlock()
	w.view.index.replace(&w.resource, nodes)
	return version, nil
}

// watch follows the resource until the stream ends, and returns the resourceVersion to
// resume from. That is empty if a new list is needed to catch up.
func (w *sharedWatch) watch(ctx context.Context, version string, connected func()) (string, error) {
	var stream watch.Interface
	err := Retry(ctx, retryLimit/4, func() (err error) {
		stream, err = w.view.client.Objects(w.resource, w.view.namespace).Watch(ctx, metav1.ListOptions{ResourceVersion: version, AllowWatchBookmarks: true})
		return err
	})
	if err != nil {
		return "", err
	}
	defer stream.Stop()
	connected()
	opened := time.Now()
	for received := range stream.ResultChan() {
		object, ok := received.Object.(*unstructured.Unstructured)
		if !ok || received.Type == watch.Error {
			return "", Transient(apierrors.FromObject(received.Object))
		}
		version = object.GetResourceVersion()
		if received.Type != watch.Bookmark {
			w.publish(event{at: time.Now(), object: object, deleted: received.Type == watch.Deleted})
		}
	}
	// It is normal for a server to end a watch now and then, but a watch that ends at once has failed.
	if time.Since(opened) < time.Second {
		return version, errWatchClosed
	}
	return version, nil
}

func (w *sharedWatch) publish(e event) {
	w.view.mu.Lock()
	defer w.view.mu.Unlock()
	w.view.index.record(&w.resource, e)
	for listener := range w.listeners {
		listener.enqueue(e)
	}
}

func (w *sharedWatch) setHealth(listErr, watchErr error) {
	w.view.mu.Lock()
	defer w.view.mu.Unlock()
	wasDown := w.err() != nil
	w.listErr, w.watchErr = listErr, watchErr
	if down := w.err() != nil; down != wasDown {
		w.downSince = time.Now()
		for listener := range w.listeners {
			listener.enqueue(event{at: time.Now(), down: down})
		}
	}
}

func (w *sharedWatch) err() error {
	if w.listErr != nil {
		return w.listErr
	}
	return w.watchErr
}
